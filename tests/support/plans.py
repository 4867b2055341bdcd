"""This module writes plan files, runs them, and reads the plan's branch."""

import json


def tables(tasks):
    """Returns the TOML for these tasks, each of which is a dict."""
    return "".join("[[task]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in t.items()) for t in tasks)


def plan(home, top="", **tasks):
    """Writes `port.toml`. A task is a dict, or only its command."""
    own = ({"name": name} | (task if isinstance(task, dict) else {"command": task}) for name, task in tasks.items())
    return home.write("port.toml", f"{top}\n{tables(own)}")


def run(home, path, *flags, **options):
    """Returns the exit status, the state of each task, and the whole JSON document."""
    done = home.tower("run", path, "--json", *flags, check=False, **options)
    assert done.stdout, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    result = json.loads(done.stdout)
    return done.returncode, {task["name"]: task["state"] for task in result["tasks"]}, result


def reasons(result):
    return {task["name"]: task.get("reason", "") for task in result["tasks"]}


def on_branch(home, branch="tower/port"):
    return home.git("ls-tree", "-r", "--name-only", branch).stdout.split()


def text_on_branch(home, name):
    return home.git("show", f"tower/port:{name}").stdout


def fake_agent(home, name, script):
    """Puts a shell script on the PATH in an agent's place. It finds its prompt in `$prompt` and in `~/prompts`."""
    start = 'for prompt; do :; done; printf "%s\\n---\\n" "$prompt" >> ~/prompts'
    home.write(f"bin/{name}", f"#!/bin/sh\n{start}\n{script}\n").chmod(0o700)
    home.env["PATH"] = f"{home.path}/bin:{home.env['PATH']}"


def prompts(home):
    return (home.path / "prompts").read_text().split("\n---\n")[:-1]
