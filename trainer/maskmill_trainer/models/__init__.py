"""The encoders, with a folder for each family. An encoder turns tokens into hidden states, and has no head."""

from maskmill.model_files.architecture import Architecture
from maskmill_trainer.models import bert, esm, modernbert
from maskmill_trainer.models.family import Family

# By the `model_type` of a config. Core's ARCHITECTURES has the same keys.
FAMILIES: dict[str, Family] = {
    "bert": bert.BERT,
    "albert": bert.ALBERT,
    "roberta": bert.ROBERTA,
    "xlm-roberta": bert.XLM_ROBERTA,
    "camembert": bert.CAMEMBERT,
    "data2vec-text": bert.DATA2VEC,
    "distilbert": bert.DISTILBERT,
    "mpnet": bert.MPNET,
    "modernbert": modernbert.MODERNBERT,
    "esm": esm.ESM,
}


def family_of(config: Architecture) -> Family:
    return FAMILIES[config.model_type]


def exported_name(config: Architecture, name: str) -> str:
    """Return what `transformers` calls a weight of our model. A head that it does not have keeps our name."""
    family = family_of(config)
    if name.startswith("encoder."):
        return f"{family.prefix}.{family.encoder_name(config, name.removeprefix('encoder.'))}"
    in_heads = name.removeprefix("heads.")
    for ours, theirs in family.head_names.items():
        if in_heads == ours or in_heads.startswith(f"{ours}."):
            return theirs + in_heads.removeprefix(ours)
    return name
