"""Valid records of other versions are neither broken nor skipped, and older formats list their writes."""

import json

import pytest

from tests.runtimes.dsh.test_logs import Session
from tests.runtimes.opencode.test_logs import Writer
from tests.support.logs import Log, Rollout, Transcript, observe, rows

PATCH = """\
*** Begin Patch
*** Add File: tax.py
+RATE = 2
*** Update File: cart.py
*** Move to: basket.py
@@
-a = 1
+a = 2
*** Delete File: old.py
*** End Patch"""
PATCHED = ["basket.py", "cart.py", "old.py", "tax.py"]
APPLIED = json.dumps({"output": "Success. Updated the following files:", "metadata": {"exit_code": 0}})


def written(home):
    return [file.path for file in rows(home)["s"].files if not file.inferred]


@pytest.mark.parametrize(("version", "skipped"), [("2.1.200", 1), ("2.1.358", 2), ("2.2.0", 2)])
def test_claude_codes_bookkeeping_is_skipped_only_if_it_is_of_an_unknown_type_and_not_older(tmp_path, version, skipped):
    log = Transcript(tmp_path, "s").line("some-bookkeeping").user("Go.", version=version)
    log.line("frame-link", agentId=5).line("relocated").line("some-speaker", message={"content": "Hello."})
    assert rows(tmp_path)["s"].skipped_lines == skipped


def test_a_codex_record_that_tower_has_no_use_for_may_have_any_shape(tmp_path):
    log = Rollout(tmp_path, "s").line("security_risk_score", id=5).event("mcp_tool_call_end", call_id=5)
    assert rows(tmp_path)["s"].skipped_lines == 0
    log.event("task_started", turn_id=5)
    assert rows(tmp_path)["s"].skipped_lines == 1


@pytest.mark.parametrize(
    ("call", "folder"),
    [
        ({"type": "custom_tool_call", "name": "apply_patch", "input": PATCH}, "/shop"),
        ({"type": "function_call", "name": "apply_patch", "arguments": {"input": PATCH}}, "/shop"),
        ({"type": "function_call", "name": "shell", "arguments": {"command": ["apply_patch", PATCH]}}, "/shop"),
        ({"type": "local_shell_call", "action": {"command": ["apply_patch", PATCH], "workdir": "/else"}}, "/else"),
        (
            {
                "type": "function_call",
                "name": "shell",
                "arguments": {"command": ["bash", "-lc", f"cd src && apply_patch <<'EOF'\n{PATCH}\nEOF"]},
            },
            "/shop/src",
        ),
    ],
    ids=["custom tool", "function", "shell", "local shell", "here-document"],
)
def test_an_older_rollout_lists_the_files_of_each_patch_that_applied(tmp_path, call, folder):
    call = call | ({"arguments": json.dumps(call["arguments"])} if "arguments" in call else {})
    log = Rollout(tmp_path, "s").line("response_item", call_id="1", **call)
    log.line("response_item", type="function_call_output", call_id="1", output="apply_patch verification failed")
    assert written(tmp_path) == []

    log.line("response_item", call_id="2", **call)
    log.line("response_item", type="function_call_output", call_id="2", output=APPLIED)
    assert written(tmp_path) == [f"{folder}/{name}" for name in PATCHED]


def test_the_first_format_of_rollouts_is_read(tmp_path):
    log = Log(tmp_path / ".codex/sessions/2025/08/01/rollout-2025-08-01T10-00-00-s.jsonl", None)
    log.record(id="s", instructions=None).raw(b'{"record_type":"state"}\n')
    for text in ("<environment_context>\n<cwd>/shop</cwd>\n</environment_context>", "Add the tax."):
        log.record(type="message", role="user", content=[{"type": "input_text", "text": text}])
    log.record(
        type="function_call", name="shell", call_id="1", arguments=json.dumps({"command": ["apply_patch", PATCH]})
    )
    log.record(type="function_call_output", call_id="1", output=APPLIED)

    row = rows(tmp_path)["s"]
    assert (row.label, row.prompt, row.state, row.skipped_lines) == ("shop", "Add the tax.", "done", 0)
    assert written(tmp_path) == [f"/shop/{name}" for name in PATCHED]


def test_an_older_opencode_patch_lists_its_files(tmp_path):
    database = Writer(tmp_path)
    database.session("s")
    database.tool("s", "m", "patch", input={"patchText": PATCH})
    database.message("s", "m", finish="stop")
    database.connection.close()
    assert written(tmp_path) == [f"/shop/{name}" for name in PATCHED]


def test_a_dsh_write_without_diffs_lists_its_file(tmp_path):
    log = Session(tmp_path, version=2)
    for tool in ("write", "edit", "read"):
        log.add("tool/call", callId=tool, name=tool, arguments=json.dumps({"file_path": f"{tool}.py"}))
        log.add("tool/result", message={"content": [{"toolCallId": tool}]})
    assert written(tmp_path) == ["/shop/edit.py", "/shop/write.py"]


def test_dshs_other_and_former_types_of_record_are_read(tmp_path):
    log = Session(tmp_path, version=1).add("compact/summary", usage={"inputTokens": 7})
    log.add("tool/code-dispatch", name="write", arguments={"file_path": "tax.py"}, isError=False)
    for kind in ("deliverables/presented", "developer/message", "model/selection", "team/task", "workspace/changes"):
        log.add(kind)
    row = rows(tmp_path)["s"]
    assert (row.tokens.total, row.skipped_lines, row.files[0].path) == (7, 0, "/shop/tax.py")


def test_a_null_in_a_block_does_not_cost_the_reply(tmp_path):
    Transcript(tmp_path, "s").user("Go.").reply("1", 7, blocks=[{"type": "text", "text": "Done.", "id": None}])
    row = rows(tmp_path)["s"]
    assert (row.state, row.tokens.total, row.skipped_lines) == ("done", 7, 0)


def test_a_models_own_allowance_does_not_hide_the_plans(tmp_path):
    log = Rollout(tmp_path, "s", model_provider="openai").start()
    for bucket, percent in (("codex", 93), ("codex_side", 0)):
        window = {"used_percent": percent, "window_minutes": 10_080, "resets_at": 4_102_444_800}
        log.event("token_count", rate_limits={"limit_id": bucket, "primary": window})
    (usage,) = observe(tmp_path).view(True).overview.subscriptions
    assert [window.percent for window in usage.windows] == [93]
