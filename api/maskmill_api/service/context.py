"""What every route works with. Nothing in it changes, so replicas need share only the database and the folder."""

import time
from typing import Annotated

from fastapi import Depends, Request

from maskmill.errors import InputError
from maskmill.phrases import Phrase
from maskmill.storage.folder import local_path
from maskmill.storage.object_store import plain_url
from maskmill_api.service.examiner import CorpusFunctions, Examiner
from maskmill_api.service.roots import Roots
from maskmill_api.settings import ServeSpec
from maskmill_api.store.database import Database
from maskmill_api.store.files import DataFolder
from maskmill_api.store.tokens import new_secret


class Context:
    """The service's settings, its database, its data folder, and the folders and buckets that jobs may read."""

    def __init__(self, spec: ServeSpec, corpus_functions: CorpusFunctions) -> None:
        further = [local_path(root).resolve() for root in spec.root]
        if missing := next((root for root in further if not root.is_dir()), None):
            raise InputError(Phrase("{root} is not a folder.", root=missing), "Check the path.")
        self.buckets = [plain_url(url) for url in spec.allow_url]
        self.spec, self.data = spec, DataFolder(spec.data_dir)
        self.roots = Roots(self.data, further)
        self.examiner, self.corpus_functions = Examiner(), corpus_functions
        self.database = Database(spec)
        self.built_in_token = new_secret()  # For this process's own worker, and stored nowhere.
        self.started = time.monotonic()


async def _context(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


Service = Annotated[Context, Depends(_context)]
