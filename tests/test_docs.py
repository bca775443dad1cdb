import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from recbole_ext import run
from recbole_ext.cli import main
from recbole_ext.model.baselines.rules import TrendingSettings
from recbole_ext.model.gcb.settings import StepSettings, T5Settings
from recbole_ext.model.tdbsr.settings import TDBSRSettings
from recbole_ext.recbole.settings import BaselineSettings
from recbole_ext.settings.common import Settings
from recbole_ext.settings.yaml_files import PROPERTIES
from tests.builders import QUICK, shop_items, shop_log
from tests.test_service import serving, wait_for_version

ROOT = Path(__file__).parents[1]


@pytest.mark.skipif(sys.platform != "linux", reason="the nightly job is a script for Linux")
def test_getting_started_runs_as_written(monkeypatch):
    log = shop_log(60).replace({"click": "view", "buy": "purchase", "i1": "355908"})
    log[:-150].to_csv("events.csv", index=False)
    log[-200:].to_csv("yesterday.csv", index=False)
    shop_items(range(62)).replace("i1", "355908").to_csv("items.csv", index=False)
    page = (ROOT / "docs/getting-started.md").read_text()

    def quick_run(config_dict, **named):
        return run(**named, config_dict=config_dict | QUICK[named["model"]])

    monkeypatch.setattr("recbole_ext.run", quick_run)
    names = {}
    for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(block, names)
    assert names["lists"]["source"].tolist() == ["model"] * 10
    assert len(names["similar"]) == 5

    train, recommend, start, call, nightly = re.findall(r"```sh\n(.*?)\n```", page, re.DOTALL)
    inter = Path("dataset/shop/shop.inter").read_text()
    converting, training = (shlex.split(line)[1:] for line in train.splitlines())
    quick = [f"--{key}={value}" for key, value in QUICK["GCB"].items()]
    assert main([*converting, "--overwrite"]) == main([*training, "--overwrite=true", *quick]) == 0
    assert Path("dataset/shop/shop.inter").read_text() == inter
    assert main(shlex.split(recommend)[1:]) == 0
    link, serve = start.splitlines()
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    subprocess.run(link, shell=True, check=True)
    with serving(*shlex.split(serve)[1:]) as client:
        words = shlex.split(call.replace("\\\n", ""))
        body, path = json.loads(words[-1]), httpx.URL(words[1]).path
        before = client.post(path, json=body).json()["items"]
        assert len(before) == 10
        subprocess.run(nightly, shell=True, check=True)
        wait_for_version(client, 2)
        assert client.post(path, json=body).json()["items"] != before


@pytest.mark.parametrize(
    "settings_class", [StepSettings, T5Settings, TDBSRSettings, BaselineSettings, TrendingSettings]
)
def test_every_setting_is_explained_once(settings_class):
    classes = [cls for cls in settings_class.__mro__ if issubclass(cls, Settings)]
    for name in settings_class.names():
        own = [cls for cls in classes if name in cls.__annotations__]
        explained = {cls.model_fields[name].description for cls in own} - {None}
        assert len(explained) == 1, name


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
            # The wheel is tested away from the source, so its files are looked up where it lies.
            inside = target.partition("recbole_ext/")[2]
            path = PROPERTIES.parent / inside if inside else page.parent / target
            assert path.exists(), f"{page.name}: {target}"
