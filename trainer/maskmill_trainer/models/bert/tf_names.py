"""Which of our weights each variable of a TensorFlow checkpoint is: Google's BERT and ALBERT, or Model Garden's."""

import re

from maskmill.model_files.architecture import BertArchitecture
from maskmill.numeric.arrays import Array

_SCOPES = {
    "word_embeddings": "words",
    "position_embeddings?": "positions",
    "(token_)?type_embeddings": "segments",
    "embeddings/(LayerNorm|layer_norm)": "embedding_norm",
    "embedding_hidden_mapping_in": "widen",
    "pooler/dense|pooler_transform": "pooler",
    "cls/predictions/transform/dense": "word_transform",
    "cls/predictions/transform/LayerNorm": "word_norm",
    "cls/seq_relationship|predictions/transform/logits": "next_sentence",
}
_LAYER_SCOPES = {
    **{
        f"(attention(_1)?/self|self_attention)/{part}|_attention_layer/_{part}_dense": part
        for part in ("query", "key", "value")
    },
    "attention(_1)?/output/dense|self_attention(/attention)?_output|_attention_output_dense": "attention_output",
    "(attention/output/)?LayerNorm|(self)?_attention_layer_norm": "attention_norm",
    "(ffn_1/)?intermediate(/dense)?|_intermediate_dense": "expand",
    "(ffn_1/intermediate/)?output(/dense)?|_output_dense": "contract",
    "output/LayerNorm|LayerNorm_1|_?output_layer_norm": "output_norm",
}
_KINDS = {
    **dict.fromkeys(("kernel", "gamma", "embeddings", "output_weights"), "weight"),
    **dict.fromkeys(("bias", "beta", "output_bias"), "bias"),
}
# An encoder's layers in the order of their numbers in an object-based checkpoint. Its pooler follows the last.
_FIRST_LAYERS = ("word_embeddings", "position_embedding", "type_embeddings", "embeddings/layer_norm")
TRAINING_STATE = re.compile(
    r"/(adam_|lamb_)?[mv]$|/(Adam|LAMB)\w*$|OPTIMIZER_SLOT|^optimizer/|global_step|save_counter|_power$|good_steps|loss_scale"
)


def _by_place(key: str, layers: int) -> str:
    """For a checkpoint whose variables have no telling names."""
    if not (found := re.fullmatch(r"\w+/layer_with_weights-(\d+)/(.+)/\.ATTRIBUTES/VARIABLE_VALUE", key)):
        return key
    number = int(found[1]) - len(_FIRST_LAYERS)
    scope = _FIRST_LAYERS[number] if number < 0 else f"layer_{number}" if "/" in found[2] else "pooler/dense"
    return f"{scope}/{found[2]}" if "/" in found[2] or number <= layers else key


def our_name(key: str, variable: str, config: BertArchitecture) -> str | None:
    return _of_variable(variable, config) or _of_variable(_by_place(key, config.num_hidden_layers), config)


def _of_variable(name: str, config: BertArchitecture) -> str | None:
    if re.search(r"cls/predictions/output_bias(/bias)?$", name):
        return "word_bias"
    scope, _, leaf = (f"{name}/embeddings" if name.endswith("_embeddings") else name).rpartition("/")
    prefix, scopes = "", _SCOPES
    if layer := re.search(r"(?:^|/)(?:layer_(\d+)|group_(\d+)/inner_group_(\d+))/(.+)", scope):
        index = int(layer[1]) if layer[1] else int(layer[2]) * config.inner_group_num + int(layer[3])
        prefix, scopes, scope = f"layers.{index}.", _LAYER_SCOPES, layer[4]
    for pattern, module in scopes.items():
        if leaf in _KINDS and re.fullmatch(pattern if layer else f"(.*/)?({pattern})", scope):
            return f"{prefix}{module}.{_KINDS[leaf]}"
    return None


def as_ours(values: Array, key: str, name: str) -> Array:
    """A kernel is [in, out], and in TF2 has an axis for attention's heads."""
    if name.endswith("bias"):
        return values.reshape(-1)
    if not re.search(r"/kernel($|/)", key):
        return values
    return (values.reshape(-1, values.shape[-1]) if "attention_output" in name else values.reshape(len(values), -1)).T
