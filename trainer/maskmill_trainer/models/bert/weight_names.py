"""What `transformers` calls each of our weights, in each family."""

from maskmill.model_files.architecture import Architecture, BertArchitecture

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
_HEADS = {
    "bert": {
        "word_transform": "cls.predictions.transform.dense",
        "word_norm": "cls.predictions.transform.LayerNorm",
        "word_bias": "cls.predictions.bias",
        "pooler": "bert.pooler.dense",
        "next_sentence": "cls.seq_relationship",
    },
    "albert": {
        "word_transform": "predictions.dense",
        "word_norm": "predictions.LayerNorm",
        "word_bias": "predictions.bias",
        "pooler": "albert.pooler",
        "next_sentence": "sop_classifier.classifier",
    },
    "roberta": {"word_transform": "lm_head.dense", "word_norm": "lm_head.layer_norm", "word_bias": "lm_head.bias"},
}
_CLASSES = {
    "bert": "Bert",
    "albert": "Albert",
    "roberta": "Roberta",
    "xlm-roberta": "XLMRoberta",
    "modernbert": "ModernBert",
}
_MODERN = {
    "words": "model.embeddings.tok_embeddings",
    "embedding_norm": "model.embeddings.norm",
    "layers": "model.layers",
    "attention_norm": "attn_norm",
    "qkv": "attn.Wqkv",
    "attention_output": "attn.Wo",
    "feed_norm": "mlp_norm",
    "expand": "mlp.Wi",
    "contract": "mlp.Wo",
    "final_norm": "model.final_norm",
    "word_transform": "head.dense",
    "word_norm": "head.norm",
    "word_bias": "decoder.bias",
}


def encoder_prefix(config: Architecture) -> str:
    return {"xlm-roberta": "roberta", "modernbert": "model"}.get(config.model_type, config.model_type)


def exported_class(config: Architecture, has_word_head: bool, has_sentence_head: bool) -> str:
    return _CLASSES[config.model_type] + (
        "Model" if not has_word_head else "ForPreTraining" if has_sentence_head else "ForMaskedLM"
    )


def tied_bias_name(config: Architecture) -> str | None:
    """The second name that `transformers` has for the output bias. ModernBERT's has only one."""
    if not isinstance(config, BertArchitecture):
        return None
    return exported_name(config, "word_bias").removesuffix("bias") + "decoder.bias"


def exported_name(config: Architecture, name: str) -> str:
    if not isinstance(config, BertArchitecture):
        return ".".join(_MODERN.get(part, part) for part in name.split("."))
    prefix = encoder_prefix(config)
    match name.split("."):
        case ["layers", index, module, kind] if config.is_albert:
            group, inner = divmod(int(index), config.inner_group_num)
            return f"albert.encoder.albert_layer_groups.{group}.albert_layers.{inner}.{_LAYER[module][1]}.{kind}"
        case ["layers", index, module, kind]:
            return f"{prefix}.encoder.layer.{index}.{_LAYER[module][0]}.{kind}"
        case [module, kind] if module in _EMBEDDINGS:
            return f"{prefix}.{_EMBEDDINGS[module]}.{kind}"
        case parts:
            return ".".join([_HEADS[prefix][parts[0]], *parts[1:]])
