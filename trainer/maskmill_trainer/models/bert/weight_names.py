"""What `transformers` calls the weights of BERT, ALBERT and RoBERTa."""

from maskmill.model_files.architecture.bert import BertArchitecture

_EMBEDDINGS = {
    "words": "embeddings.word_embeddings",
    "positions": "embeddings.position_embeddings",
    "segments": "embeddings.token_type_embeddings",
    "embedding_norm": "embeddings.LayerNorm",
    "widen": "encoder.embedding_hidden_mapping_in",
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


def encoder_name(config: BertArchitecture, name: str) -> str:
    *place, module, kind = name.split(".")
    if not place:
        return f"{_EMBEDDINGS[module]}.{kind}"
    index, (in_bert, in_albert) = int(place[-1]), _LAYER[module]
    if config.is_albert:
        group, inner = divmod(index, config.inner_group_num)
        return f"encoder.albert_layer_groups.{group}.albert_layers.{inner}.{in_albert}.{kind}"
    return f"encoder.layer.{index}.{in_bert}.{kind}"
