"""Files as the importers get them."""

from functools import partial
from pathlib import Path, PurePath

from inferwatch.config import load_config
from streams.importing.document import HEAD_CHARS, Document, ImportContext
from streams.importing.settings import FileSettings
from streams.recordings.files import open_text, read_lines


def document_of(path: Path):
    with open_text(path) as (text, _):
        head = text.read(HEAD_CHARS)
    return Document(str(path), PurePath(path.name), int(path.stat().st_mtime * 1000), head, partial(read_lines, path))


def importing(assumed=None, **files):
    config, assume = load_config(None), ([] if assumed is None else assumed).append
    return ImportContext(FileSettings(**files), config.groups, config.prometheus, config.reader(), (), assume)
