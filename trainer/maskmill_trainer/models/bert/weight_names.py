"""What `transformers` calls the weights of BERT and its kin."""

from maskmill.model_files.architecture.bert import BertArchitecture
from maskmill.model_files.architecture.distilbert import DistilArchitecture
from maskmill.model_files.architecture.mpnet import MPNetArchitecture

_EMBEDDINGS = {
    "words": "embeddings.word_embeddings",
    "positions": "embeddings.position_embeddings",
    "segments": "embeddings.token_type_embeddings",
    "embedding_norm": "embeddings.LayerNorm",
    "widen": "encoder.embedding_hidden_mapping_in",
    "distances": "encoder.relative_attention_bias",
}
_LAYER = {  # In BERT and RoBERTa, and in ALBERT.
    "query": ("attention.self.query", "attention.query"),
    "key": ("attention.self.key", "attention.key"),
    "value": ("attention.self.value", "attention.value"),
    "attention_output": ("attention.output.dense", "attention.dense"),
    "attention_norm": ("attention.output.LayerNorm", "attention.LayerNorm"),
    "expand": ("intermediate.dense", "ffn"),
    "contract": ("output.dense", "ffn_output"),
    "output_norm": ("output.LayerNorm", "full_layer_layer_norm"),
}
_DISTILBERT_LAYER = {
    "query": "attention.q_lin",
    "key": "attention.k_lin",
    "value": "attention.v_lin",
    "attention_output": "attention.out_lin",
    "attention_norm": "sa_layer_norm",
    "expand": "ffn.lin1",
    "contract": "ffn.lin2",
    "output_norm": "output_layer_norm",
}
_MPNET_ATTENTION = {
    "query": "attention.attn.q",
    "key": "attention.attn.k",
    "value": "attention.attn.v",
    "attention_output": "attention.attn.o",
    "attention_norm": "attention.LayerNorm",
}
BERT_HEADS = {
    "masked_lm.transform": "cls.predictions.transform.dense",
    "masked_lm.norm": "cls.predictions.transform.LayerNorm",
    "masked_lm.bias": "cls.predictions.bias",
    "next_sentence.pooler": "bert.pooler.dense",
    "next_sentence.classifier": "cls.seq_relationship",
}
ALBERT_HEADS = {
    "masked_lm.transform": "predictions.dense",
    "masked_lm.norm": "predictions.LayerNorm",
    "masked_lm.bias": "predictions.bias",
    "next_sentence.pooler": "albert.pooler",
    "next_sentence.classifier": "sop_classifier.classifier",
}
ROBERTA_HEADS = {
    "masked_lm.transform": "lm_head.dense",
    "masked_lm.norm": "lm_head.layer_norm",
    "masked_lm.bias": "lm_head.bias",
}
DISTILBERT_HEADS = {
    "masked_lm.transform": "vocab_transform",
    "masked_lm.norm": "vocab_layer_norm",
    "masked_lm.bias": "vocab_projector.bias",
}


def encoder_name(config: BertArchitecture, name: str) -> str:
    *place, module, kind = name.split(".")
    if not place:
        return f"{_EMBEDDINGS[module]}.{kind}"
    index, (in_bert, in_albert) = int(place[-1]), _LAYER[module]
    if config.is_albert:
        group, inner = divmod(index, config.inner_group_num)
        return f"encoder.albert_layer_groups.{group}.albert_layers.{inner}.{in_albert}.{kind}"
    if isinstance(config, DistilArchitecture):
        return f"transformer.layer.{index}.{_DISTILBERT_LAYER[module]}.{kind}"
    if isinstance(config, MPNetArchitecture):
        in_bert = _MPNET_ATTENTION.get(module, in_bert)
    return f"encoder.layer.{index}.{in_bert}.{kind}"
