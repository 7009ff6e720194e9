"""Tokenize and Build, run in memory on a sample."""

from maskmill.numeric import draws
from maskmill.numeric.arrays import Array
from maskmill.tokenizer.base import Tokenizer
from maskmill_pipeline.recipes import ExampleMaker
from maskmill_pipeline.recipes.bucket import Bucket
from maskmill_pipeline.stages.plan import PlanSettings, layout_of
from maskmill_pipeline.tokenizing.documents import DocumentTokenizer


class Trial:
    def __init__(self, settings: PlanSettings, tokenizer: Tokenizer) -> None:
        self.settings, self.tokenizer, self.key = settings, tokenizer, draws.stream("trial")
        self.has_pairs = settings.examples.traits.has_pairs
        self.documents = DocumentTokenizer(tokenizer, settings.lines, settings.coding)
        self.layout = layout_of(settings.examples, settings.tokenizer, settings.coding, "train")

    def draw(self, bucket: Bucket) -> tuple[ExampleMaker, Array]:
        """Return the maker of a bucket's examples, and its table for one pass."""
        maker = ExampleMaker(bucket, self.settings.examples, self.tokenizer, self.layout)
        return maker, maker.cutter.draw(self.key)[0]
