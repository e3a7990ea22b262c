"""What must hold for any input to the hand-written parsers. test_properties.py checks it on seeded inputs.

Run as a script, this is a coverage-guided fuzzer:

    pip install atheris
    PYTHONPATH=tests python tests/traces/fuzz.py read -max_total_time=300    # or `redact`
"""

import contextlib
import io
import json
import sys
import tempfile
from pathlib import Path
from unittest import mock

if __name__ == "__main__":
    import atheris

    loading = atheris.instrument_imports(include=["toolfarm"])
else:
    loading = contextlib.nullcontext()

with loading:
    from toolfarm.common.values import to_json
    from toolfarm.errors import TraceError
    from toolfarm.replay.definitions import resolve_tools
    from toolfarm.replay.files import yaml_documents  # noqa: F401
    from toolfarm.replay.formats.native import trace_to_json
    from toolfarm.replay.reading import ReadReport, read_traces
    from toolfarm.replay.redaction import Redactor
    from toolfarm.replay.trace import Call, Trace, result_text, text_result


def traces_in(data):
    with mock.patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(data))):
        return list(read_traces("-", ReadReport()))


def read(data):
    """Bytes are refused with a next step, or give traces that can be redacted, written, read back and built from."""
    try:
        traces = traces_in(data)
    except TraceError as error:
        assert error.hint
        return
    traces = list(Redactor(b"key").traces(traces))
    again = traces_in(b"\n".join(to_json(trace_to_json(trace)) for trace in traces))
    assert [len(trace.calls) for trace in again] == [len(trace.calls) for trace in traces]
    assert [call.result for trace in again for call in trace.calls] == [
        call.result for trace in traces for call in trace.calls
    ]
    resolve_tools(traces)


def redact(data):
    """Redacting twice changes nothing, and JSON text stays JSON."""
    text = data.decode(errors="replace")
    for spelled in text, json.dumps({"note": text}):
        trace = Trace("e", [Call("t", {"text": text}, text_result(spelled))])
        once = Redactor(b"key").trace(trace)
        assert Redactor(b"key").trace(once) == once
        disguised = Redactor(b"key", personal=True).trace(trace)
    for redacted in once, disguised:
        assert list(json.loads(result_text(redacted.calls[0].result))) == ["note"]


def seeds(target):
    from traces import test_files, test_formats, test_redaction

    if target == "read":
        return [*(write() for write, *_ in test_formats.FORMATS.values()), *test_files.SAVED.values()]
    spelled = [spell(test_redaction.SECRET) for spell in test_redaction.SPELLINGS]
    return [*test_redaction.TOKENS.values(), *spelled, test_redaction.PERSON]


def as_bytes(seed):
    return seed if isinstance(seed, bytes) else (seed if isinstance(seed, str) else json.dumps(seed)).encode()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds(sys.argv[1])):
            Path(corpus, str(number)).write_bytes(as_bytes(seed))
        atheris.Setup([sys.argv[0], corpus, *sys.argv[2:]], {"read": read, "redact": redact}[sys.argv[1]])
        atheris.Fuzz()
