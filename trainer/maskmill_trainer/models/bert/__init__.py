"""BERT, and the families that differ from it in little more than their configs and their names."""

from dataclasses import replace

from maskmill_trainer.models.bert.modules import BertEncoder
from maskmill_trainer.models.bert.mpnet import MPNetEncoder
from maskmill_trainer.models.bert.tf_names import read_tensorflow
from maskmill_trainer.models.bert.weight_names import (
    ALBERT_HEADS,
    BERT_HEADS,
    DISTILBERT_HEADS,
    ROBERTA_HEADS,
    encoder_name,
)
from maskmill_trainer.models.family import Family

BERT = Family(BertEncoder, "Bert", "bert", encoder_name, BERT_HEADS, "cls.predictions.decoder.bias", read_tensorflow)
ALBERT = Family(
    BertEncoder, "Albert", "albert", encoder_name, ALBERT_HEADS, "predictions.decoder.bias", read_tensorflow
)
ROBERTA = Family(BertEncoder, "Roberta", "roberta", encoder_name, ROBERTA_HEADS, "lm_head.decoder.bias")
XLM_ROBERTA = replace(ROBERTA, class_name="XLMRoberta")
CAMEMBERT = replace(ROBERTA, class_name="Camembert")
DATA2VEC = replace(ROBERTA, class_name="Data2VecText", prefix="data2vec_text")
MPNET = replace(ROBERTA, encoder=MPNetEncoder, class_name="MPNet", prefix="mpnet")
DISTILBERT = Family(BertEncoder, "DistilBert", "distilbert", encoder_name, DISTILBERT_HEADS)
