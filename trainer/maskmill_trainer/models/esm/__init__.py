"""ESM-2, and what `transformers` calls its weights."""

from maskmill.model_files.architecture.esm import EsmArchitecture
from maskmill_trainer.models.esm.modules import EsmEncoder
from maskmill_trainer.models.family import Family

_FREQUENCIES = "encoder.layer.{}.attention.self.rotary_embeddings.inv_freq"
_OUTSIDE_LAYERS = {"words": "embeddings.word_embeddings", "final_norm": "encoder.emb_layer_norm_after"}
_LAYER = {
    "attention_norm": "attention.LayerNorm",
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "attention_output": "attention.output.dense",
    "feed_norm": "LayerNorm",
    "expand": "intermediate.dense",
    "contract": "output.dense",
}


def _encoder_name(_: EsmArchitecture, name: str) -> str:
    if name == "frequencies":
        return _FREQUENCIES.format(0)
    *place, module, kind = name.split(".")
    return f"encoder.layer.{place[-1]}.{_LAYER[module]}.{kind}" if place else f"{_OUTSIDE_LAYERS[module]}.{kind}"


def _copies(config: EsmArchitecture) -> dict[str, str]:
    """`transformers` 4 reads the rotary frequencies once for each layer."""
    layers = range(1, config.num_hidden_layers)
    return {f"esm.{_FREQUENCIES.format(layer)}": f"esm.{_FREQUENCIES.format(0)}" for layer in layers}


ESM = Family(
    EsmEncoder,
    class_name="Esm",
    prefix="esm",
    encoder_name=_encoder_name,
    head_names={
        "masked_lm.transform": "lm_head.dense",
        "masked_lm.norm": "lm_head.layer_norm",
        "masked_lm.bias": "lm_head.bias",
    },
    copies=_copies,
)
