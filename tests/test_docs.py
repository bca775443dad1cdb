import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from recbole_ext.cli import main
from recbole_ext.model.baselines.rules import TrendingSettings
from recbole_ext.model.gcb.settings import StepSettings, T5Settings
from recbole_ext.model.tdbsr.settings import TDBSRSettings
from recbole_ext.recbole.settings import BaselineSettings
from recbole_ext.settings.common import Settings
from tests.builders import shop_events

ROOT = Path(__file__).parents[1]


def test_the_commands_of_getting_started_run_as_written():
    events = pd.DataFrame(
        shop_events(np.random.default_rng(0), 30), columns=["visitorid", "itemid", "event"]
    )
    events = events.replace({"click": "view", "buy": "purchase", "i1": "355908"})
    events["timestamp"] = pd.date_range("2026-03-01", periods=len(events), freq="min", tz="UTC")
    events.to_csv("events.csv", index=False)
    Path("items.csv").write_text("itemid,title,brand\n355908,Cast iron pan 28 cm,Forge\n")
    page = (ROOT / "docs/getting-started.md").read_text()
    commands = re.findall(r"```sh\n(.*?)\n```", page)
    assert [main(shlex.split(command)[1:]) for command in commands] == [0] * 4
    assert len(pd.read_csv("next.tsv", sep="\t")) == 30 * 10
    assert Path("saved/shop/report.html").is_file()
    names = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    assert names["table"]["source"].tolist() == ["model"] * 10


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
            assert (page.parent / target).exists(), f"{page.name}: {target}"
