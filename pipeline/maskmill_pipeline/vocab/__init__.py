"""Training a WordPiece or BPE vocabulary, or extending one, on a bounded sample of the corpus."""

from maskmill.events import Listener, Notice, ignore
from maskmill.specs.data import USUAL_DNA_TOKENS, VocabSpec
from maskmill.storage import folder_at
from maskmill.tokenizer.info import TokenizerInfo
from maskmill.tokenizer.loading import load_tokenizer
from maskmill_pipeline.advice import markup_warnings
from maskmill_pipeline.corpus.files import find_inputs
from maskmill_pipeline.corpus.survey import survey
from maskmill_pipeline.preflight.sequences import alphabet_of
from maskmill_pipeline.stages.fitness import empty_corpus
from maskmill_pipeline.vocab.algorithms import ALGORITHMS, DNA_BPE
from maskmill_pipeline.vocab.extending import extended, require_extendable
from maskmill_pipeline.vocab.sampling import draw_sample

# No run of DNA comes twice, so all of its sample has to be merged, which takes much more memory than for text.
_DNA_DEFAULTS = {"size": USUAL_DNA_TOKENS, "sample_size": 4 << 20}


def train_vocab(spec: VocabSpec, listener: Listener = ignore) -> TokenizerInfo:
    """Write a tokenizer to `spec.out`. The same text and settings give the same one.

    With `spec.extend`, the result is an ExtensionInfo, which also has the tokens that the new pieces save.
    """
    out, base = folder_at(spec.out), None
    if spec.extend:
        base = load_tokenizer(spec.extend, spec.lowercase, spec.strip_accents, for_preparing=True)
        require_extendable(base, spec.extend)
    inputs = find_inputs(spec.inputs, [], spec.out, listener, spec)
    with out.claim():
        out.require_empty(spec.overwrite)
        algorithm = ALGORITHMS[spec.algorithm]
        if spec.algorithm == "bpe" and alphabet_of(inputs, spec) == "dna":
            algorithm, spec = DNA_BPE, VocabSpec.parse({**_DNA_DEFAULTS, **spec.given(VocabSpec)})
        if not (sample := draw_sample(survey(inputs, spec, listener), spec, algorithm.purpose, listener)):
            raise empty_corpus(spec.inputs)
        for warning in markup_warnings("\n".join(piece.decode()[:1024] for piece in sample[:256])):
            listener(Notice(warning, warning=True))
        info: TokenizerInfo
        if base:
            tokenizer, info = extended(base, [piece.decode() for piece in sample], spec.size, listener)
            listener(Notice(info.saving))
        else:
            tokenizer = algorithm.train(sample, spec, listener)
            info = tokenizer.info
        tokenizer.save(out)
    if (made := tokenizer.vocab_size - (base.vocab_size if base else 0)) < spec.size:
        listener(Notice(f"The text supports {made:,} tokens, fewer than the {spec.size:,} asked for."))
    return info
