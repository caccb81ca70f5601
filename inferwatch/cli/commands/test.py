"""`inferwatch test` checks recordings against their truth files."""

import tempfile
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from detectors import phrases
from detectors.errors import describe_failures
from inferwatch.cli.exits import DETECTOR_ERROR
from inferwatch.config import Config, load_config
from inferwatch.incident import Incident, incidents
from inferwatch.replaying.session import Replay, read_files
from inferwatch.replaying.truth import SUFFIX, draft, encode_truth, name_of_case, read_truth, truth_path_of
from inferwatch.replaying.verification import verify
from inferwatch.terminal.text import printable
from streams.errors import InputError, describe_os_error

_MAX_ZIP_FILES, _MAX_ZIP_BYTES = 1_000, 2**30


def run(paths: Sequence[Path], is_drafting: bool, config_path: Path | None) -> int:
    config = load_config(config_path)
    if missing := next((path for path in paths if not path.exists()), None):
        raise InputError(f"there is no file or folder {missing}")
    if is_drafting:
        return _draft(paths, config)
    with ExitStack() as stack:
        truths = [each for path in paths for each in _labelled_truths(path, stack)]
        statuses = [_check(truth, label, config) for truth, label in truths]
    passed = statuses.count(0)
    print(f"{phrases.counted(len(truths), 'recording')}: {passed} passed, {len(truths) - passed} failed.")
    return max(statuses)


def _recordings_in(folder: Path, pattern: str) -> list[Path]:
    return sorted(path for path in folder.glob(pattern) if name_of_case(path) != path.name and path.is_file())


def _labelled_truths(path: Path, stack: ExitStack) -> list[tuple[Path, Path]]:
    """Returns each truth file with the name to show for it. A zip from the console is treated as a folder."""
    if path.suffix.lower() != ".zip" or path.is_dir():
        return [(truth, truth) for truth in _truths_in(path)]
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            if len(members) > _MAX_ZIP_FILES or sum(each.file_size for each in members) > _MAX_ZIP_BYTES:
                raise InputError(f"{path} holds over {_MAX_ZIP_FILES:,} files or 1 GiB, which is the limit; unpack it")
            archive.extractall(folder, [each for each in members if not each.filename.startswith("__MACOSX/")])
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{path} cannot be unpacked: {error}") from None
    if not any(folder.rglob(f"*{SUFFIX}")):
        raise InputError(f"{path} holds no NAME{SUFFIX} file")
    return [(truth, path / truth.relative_to(folder)) for truth in _truths_in(folder)]


def _truths_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path if path.name.endswith(SUFFIX) else truth_path_of(path)]
    if not (truths := sorted(path.rglob(f"*{SUFFIX}"))):
        raise InputError(f"{path} has no NAME{SUFFIX} files; --draft writes one for each recording")
    for recording in _recordings_in(path, "**/*"):
        if not truth_path_of(recording).exists():
            print(printable(f"     {recording} has no truth file, and is not checked"))
    return truths


def _replayed(recordings: list[Path], config: Config) -> tuple[list[Incident], Replay]:
    replay = Replay(config.rules)
    return incidents(finding.to_event() for finding in replay.findings(read_files(recordings, config))), replay


def _check(truth_path: Path, shown_as: Path, config: Config) -> int:
    """Returns the exit status that this recording calls for."""
    truth, name = read_truth(truth_path), truth_path.name.removesuffix(SUFFIX)
    beside = sorted(path for path in truth_path.parent.iterdir() if name_of_case(path) == name and path.is_file())
    if len(beside) != 1:
        raise InputError(f"{truth_path} needs one recording beside it, such as {name}.iwr, and has {len(beside)}")
    found, replay = _replayed(beside, config)
    result = verify(truth, found)
    if replay.errors:
        result.failures.insert(0, describe_failures(replay.errors))
    if not (replay.usable_scrapes or truth.expect):
        result.failures.append("the recording has no engine metrics, so its lack of incidents proves nothing")
    if (seconds := replay.last_ms / 1000 - truth.start) < truth.duration_s:
        result.failures.append(f"the recording ends at {seconds:.0f} s, not at {truth.duration_s:g} s")
    label = shown_as.with_name(name)
    if result.failures:
        print("\n".join(map(printable, [f"FAIL {label}", *(f"       {each}" for each in result.failures)])), flush=True)
    else:
        print(printable(f"ok   {label}: {'; '.join(result.found) or 'no false alarm'}"), flush=True)
    return DETECTOR_ERROR if replay.errors else int(bool(result.failures))


def _draft(paths: Sequence[Path], config: Config) -> int:
    recordings = [each for path in paths for each in (_recordings_in(path, "**/*") if path.is_dir() else [path])]
    if not (wanting := [recording for recording in recordings if not truth_path_of(recording).exists()]):
        raise InputError("every recording already has a truth file; to draft a truth file again, remove it first")
    for recording in wanting:
        (found, replay), path = _replayed([recording], config), truth_path_of(recording)
        if replay.errors:
            print(printable(f"{path} was not drafted, because {describe_failures(replay.errors)}."))
            return DETECTOR_ERROR
        try:
            start = (replay.first_ms or 0) // 1000
            path.write_bytes(encode_truth(draft(found, start, replay.last_ms // 1000 - start)))
        except OSError as error:
            raise InputError(f"cannot write {path}: {describe_os_error(error)}") from None
        print(printable(f"Drafted {path} with {phrases.counted(len(found), 'incident')}. Read it, and correct it."))
    return 0
