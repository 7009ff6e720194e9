"""ModernBERT and its kin, and what `transformers` calls their weights."""

from maskmill_trainer.models.family import Family
from maskmill_trainer.models.modernbert.modules import ModernEncoder

_MODULES = {
    "words": "embeddings.tok_embeddings",
    "embedding_norm": "embeddings.norm",
    "attention_norm": "attn_norm",
    "qkv": "attn.Wqkv",
    "attention_output": "attn.Wo",
    "feed_norm": "mlp_norm",
    "expand": "mlp.Wi",
    "contract": "mlp.Wo",
}
MODERNBERT = Family(
    ModernEncoder,
    class_name="ModernBert",
    prefix="model",
    encoder_name=lambda _, name: ".".join(_MODULES.get(part, part) for part in name.split(".")),
    head_names={"masked_lm.transform": "head.dense", "masked_lm.norm": "head.norm", "masked_lm.bias": "decoder.bias"},
)
