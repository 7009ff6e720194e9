"""Small files in the formats that corpora come in."""

import gzip
import io
import tarfile
import zipfile

import pyarrow as pa

from maskmill.specs.data import CorpusSettings
from maskmill_pipeline.corpus.files import find_inputs
from maskmill_pipeline.corpus.survey import survey

SENTENCES = [
    "After the frost, the orchard stood bare for weeks, and nobody came to prune it.",
    "When the bell rang, the pupils ran to the gate of the café across the road.",
    "If it snows, the pass will be closed again until the plough has been through.",
]
PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256))


def as_bytes(content):
    return content.encode() if isinstance(content, str) else content


def write(folder, files):
    """Write the files, and return the only one, or else the folder."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(as_bytes(content))
    return folder / name if len(files) == 1 else folder


def notices(*paths, **options):
    """What finding and surveying the inputs prints."""
    events, settings = [], CorpusSettings(inputs=paths, **options)
    survey(find_inputs(settings.inputs, [], "out", events.append, settings), settings, events.append)
    return "\n".join(f"{'Warning: ' if event.warning else ''}{event.message}" for event in events)


def page(*paragraphs, head=""):
    menu = '<nav><a href="/">Home</a> <a href="/shop">Shop</a></nav>'
    body = "".join(f"<p>{paragraph}</p>\n" for paragraph in paragraphs)
    return f"<!DOCTYPE html>\n<html><head>{head}<style>p {{}}</style></head><body>{menu}{body}</body></html>\n"


def pdf(*pages):
    """A PDF with these lists of lines."""
    font = "<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>>>>>"
    kids = " ".join(f"{3 + 2 * number} 0 R" for number in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>"]
    for lines in pages:
        content = "BT /F 10 Tf 12 TL 50 750 Td " + " ".join(f"({line}) Tj T*" for line in lines) + " ET"
        own = f"/MediaBox[0 0 600 800]/Resources{font}/Contents {len(objects) + 2} 0 R"
        objects += [f"<</Type/Page/Parent 2 0 R{own}>>", f"<</Length {len(content)}>>\nstream\n{content}\nendstream"]
    data, table = "%PDF-1.4\n", "0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        data, table = f"{data}{number} 0 obj\n{content}\nendobj\n", f"{table}{len(data):010} 00000 n \n"
    trailer = f"trailer\n<</Size {len(objects) + 1}/Root 1 0 R>>\nstartxref\n{len(data)}\n%%EOF\n"
    return f"{data}xref\n0 {len(objects) + 1}\n{table}{trailer}".encode("cp1252")


def warc_record(content, kind="response", content_type="application/http; msgtype=response", url="https://a.test/"):
    head = f"WARC/1.0\r\nWARC-Type: {kind}\r\nWARC-Target-URI: {url}\r\nWARC-Date: 2024-05-18T01:58:10Z\r\n"
    head += f"Content-Type: {content_type}\r\nContent-Length: {len(as_bytes(content))}\r\n\r\n"
    return head.encode() + as_bytes(content) + b"\r\n\r\n"


def answer(body, headers="Content-Type: text/html", status="200 OK", **record):
    return warc_record(f"HTTP/1.1 {status}\r\n{headers}\r\n\r\n".encode() + as_bytes(body), **record)


def wiki_article(number, title, text):
    return f'<doc id="{number}" url="https://w.test/?curid={number}" title="{title}">\n{title}\n\n{text}\n</doc>\n'


def tar_of(files, compression=""):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode=f"w:{compression}") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(as_bytes(content))
            archive.addfile(entry, io.BytesIO(as_bytes(content)))
    return data.getvalue()


def zip_of(files, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(data := io.BytesIO(), "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def arrow_stream(table):
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table, max_chunksize=2)
    return sink.getvalue().to_pybytes()


def in_every_format():
    """Files of one document each, which ends in its format's name, and then a draft and an image."""

    def text(name):
        return f"{SENTENCES[len(name) % 3]} It came as {name}."

    return {
        "a.arrow": arrow_stream(pa.table({"text": [text("arrow")]})),
        "b.html": page(text("html")),
        "c.md": f"**{text('markdown')}**",
        "d.pdf": pdf([text("pdf")]),
        "e.rst": f"*{text('rst')}*",
        "f.tar.gz": tar_of({"in/a.html": page(text("tar"))}, "gz"),
        "g.warc.gz": gzip.compress(answer(page(text("warc")))),
        "h.zip": zip_of({"in/a.pdf": pdf([text("zip")])}),
        "wiki_00": wiki_article(1, "Title", text("wiki")),
        "drafts/a.txt": text("draft"),
        "logo.png": PNG,
    }
