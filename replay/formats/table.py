"""The trace formats. To add one, write a Reader and list it here."""

from toolfarm.replay.formats.atif import Atif
from toolfarm.replay.formats.calls import CallRows
from toolfarm.replay.formats.claude_code import ClaudeCode
from toolfarm.replay.formats.codex import Codex
from toolfarm.replay.formats.http_logs import Har, Vcr
from toolfarm.replay.formats.inspect_ai import Inspect
from toolfarm.replay.formats.jaeger import Jaeger
from toolfarm.replay.formats.jsonrpc import Cassette, JsonRpc
from toolfarm.replay.formats.langfuse import Langfuse
from toolfarm.replay.formats.langsmith import LangSmith
from toolfarm.replay.formats.messages import Chats, LooseMessages
from toolfarm.replay.formats.native import Native
from toolfarm.replay.formats.otel import Spans
from toolfarm.replay.formats.reader import Reader
from toolfarm.replay.formats.tau import Tau2, TauBench

# A record goes to the first that matches, so the formats with the loosest marks come last.
FORMATS: tuple[type[Reader], ...] = (
    Native,
    TauBench,
    Tau2,
    Inspect,
    Atif,
    Har,
    Vcr,
    Cassette,
    LangSmith,
    Langfuse,
    Jaeger,
    Spans,
    Codex,
    ClaudeCode,
    LooseMessages,
    JsonRpc,
    Chats,
    CallRows,
)
