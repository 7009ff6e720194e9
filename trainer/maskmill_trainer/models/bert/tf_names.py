"""Which of our weights each variable of a TensorFlow checkpoint is: Google's BERT and ALBERT, or Model Garden's."""

import re
from pathlib import Path

from maskmill.model_files.architecture.bert import BertArchitecture
from maskmill.model_files.tf_checkpoint import TensorBundle
from maskmill.numeric.arrays import Array

_SCOPES = {
    "word_embeddings": "encoder.words",
    "position_embeddings?": "encoder.positions",
    "(token_)?type_embeddings": "encoder.segments",
    "embeddings/(LayerNorm|layer_norm)": "encoder.embedding_norm",
    "embedding_hidden_mapping_in": "encoder.widen",
    "pooler/dense|pooler_transform": "heads.next_sentence.pooler",
    "cls/predictions/transform/dense": "heads.masked_lm.transform",
    "cls/predictions/transform/LayerNorm": "heads.masked_lm.norm",
    "cls/seq_relationship|predictions/transform/logits": "heads.next_sentence.classifier",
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
_TRAINING_STATE = re.compile(
    r"/(adam_|lamb_)?[mv]$|/(Adam|LAMB)\w*$|OPTIMIZER_SLOT|^optimizer/|global_step|save_counter|_power$|good_steps|loss_scale"
)


def read_tensorflow(config: BertArchitecture, index: Path) -> dict[str, Array | None]:
    """Return our name and the values of each weight. A variable that is none of ours has its key, and is not read."""
    bundle = TensorBundle(index)
    found: dict[str, Array | None] = {}
    for key, variable in bundle.variable_names().items():
        if _TRAINING_STATE.search(key):
            continue
        name = _our_name(variable, config) or _our_name(_by_place(key, config.num_hidden_layers), config)
        if name and name not in found:
            found[name] = _in_our_shape(bundle.tensor(key), key, name)
        else:
            found[key] = None
    return found


def _by_place(key: str, layers: int) -> str:
    """Name a variable by its place in an object-based checkpoint, for one whose variables have no telling names."""
    if not (found := re.fullmatch(r"\w+/layer_with_weights-(\d+)/(.+)/\.ATTRIBUTES/VARIABLE_VALUE", key)):
        return key
    number = int(found[1]) - len(_FIRST_LAYERS)
    scope = _FIRST_LAYERS[number] if number < 0 else f"layer_{number}" if "/" in found[2] else "pooler/dense"
    return f"{scope}/{found[2]}" if "/" in found[2] or number <= layers else key


def _our_name(name: str, config: BertArchitecture) -> str | None:
    if re.search(r"cls/predictions/output_bias(/bias)?$", name):
        return "heads.masked_lm.bias"
    scope, _, leaf = (f"{name}/embeddings" if name.endswith("_embeddings") else name).rpartition("/")
    prefix, scopes = "", _SCOPES
    if layer := re.search(r"(?:^|/)(?:layer_(\d+)|group_(\d+)/inner_group_(\d+))/(.+)", scope):
        index = int(layer[1]) if layer[1] else int(layer[2]) * config.inner_group_num + int(layer[3])
        prefix, scopes, scope = f"encoder.layers.{index}.", _LAYER_SCOPES, layer[4]
    for pattern, module in scopes.items():
        if leaf in _KINDS and re.fullmatch(pattern if layer else f"(.*/)?({pattern})", scope):
            return f"{prefix}{module}.{_KINDS[leaf]}"
    return None


def _in_our_shape(values: Array, key: str, name: str) -> Array:
    """Return a kernel as [out, in]. TensorFlow's is [in, out], and in TF2 has an axis for attention's heads too."""
    if name.endswith("bias"):
        return values.reshape(-1)
    if not re.search(r"/kernel($|/)", key):
        return values
    return (values.reshape(-1, values.shape[-1]) if "attention_output" in name else values.reshape(len(values), -1)).T
