"""The TDBSR paper's equations as written, on padded float32 tensors, over a model's weights."""

import torch
import torch.nn.functional as F

from recbole_ext.data.batches import BEHAVIORS


def last_aligned(rows, length):
    return torch.tensor([[0] * (length - len(row[-length:])) + row[-length:] for row in rows])


def mixer(blocks, x, present):
    """Eq. 4 to 8. [batch, length, 2d]"""
    for tieb, ffeb in zip(blocks.tokens, blocks.features, strict=True):
        normed = (tieb.norm(x) * present[..., None]).transpose(1, 2)
        x = x + (F.gelu(normed @ tieb.expand.weight.T) @ tieb.shrink.weight.T).transpose(1, 2)
        splits = ffeb.norm(x).split(ffeb.expand.in_features, dim=2)
        heads = [
            (split @ ffeb.expand.weight.T).sigmoid() @ ffeb.shrink.weight.T for split in splits
        ]
        x = x + torch.cat(heads, dim=2) @ ffeb.merge.weight.T
    return x


def probabilities(model, interaction):
    config, length = model.settings, model.max_seq_length
    sizes = interaction["item_length"].tolist()
    item_rows, behavior_rows = (
        [row[:size] for row, size in zip(interaction[name].tolist(), sizes, strict=True)]
        for name in ("item_id_list", BEHAVIORS)
    )
    items, behaviors = last_aligned(item_rows, length), last_aligned(behavior_rows, length)
    following = last_aligned([[*row[1:], 0] for row in behavior_rows], length)
    real, table = items > 0, model.items.weight
    v = table[items]

    # Eq. 3, with a straight-through threshold
    f = config.recent_items
    proxy = (v @ model.mask.transform.T * real[..., None])[:, -f:].sum(1) / real[:, -f:].sum(
        1, True
    )
    r = F.cosine_similarity(v, proxy[:, None], dim=2)
    trend, diverse = real & (r > config.trend_threshold), real & (r <= config.trend_threshold)
    m = (trend + r - r.detach())[..., None]
    c = model.behaviors[behaviors] + model.transitions[behaviors * len(model.behaviors) + following]
    x = torch.cat([c, v], dim=2)

    # HITM: Eq. 9 and 10
    mixed = mixer(model.trend.mixer, x * m, trend)
    alpha = (mixed @ model.trend.attention.weight[0]).masked_fill(~trend, -1e9).softmax(
        dim=1
    ) * trend
    e_g = F.dropout((alpha[..., None] * mixed).sum(dim=1), config.dropout_prob, model.training)

    # ABIP: Eq. 11
    terminals, present = [], []
    for kind in model.auxiliary.tolist():
        own = [
            [i for i, b in zip(*row, strict=True) if b == kind]
            for row in zip(item_rows, behavior_rows, strict=True)
        ]
        latest = last_aligned(own, config.intent_length)
        h = torch.cat([model.behaviors[kind].expand(*latest.shape, -1), table[latest]], dim=2)
        present.append(latest[:, -1:] > 0)
        terminals.append(mixer(model.intent.mixer, h, latest > 0)[:, -1] * present[-1])
    e_l = sum(terminals) / sum(present).clamp(min=1)

    # Eq. 12 to 14
    gate = model.gate.linear(torch.cat([e_g, e_l], dim=1)).sigmoid()
    y_trend = model.outputs.trend(gate * e_g + (1 - gate) * e_l)

    # IDEM: Eq. 15 and 16, as one [batch, length, items] tensor
    scores = model.outputs.diversity(model.diversity(x * (1 - m)))
    y_diversity = scores.masked_fill(~diverse[..., None], -1e9).amax(dim=1) * diverse.any(1, True)

    # Eq. 17, over the real items
    weight = config.trend_weight
    return F.pad((weight * y_trend + (1 - weight) * y_diversity)[:, 1:].softmax(dim=1), (1, 0))


def loss(model, interaction):
    """Eq. 18."""
    predicted = probabilities(model, interaction)
    truth = F.one_hot(interaction["item_id"], predicted.shape[1]).float()
    return F.binary_cross_entropy(predicted, truth, reduction="sum") / len(truth)
