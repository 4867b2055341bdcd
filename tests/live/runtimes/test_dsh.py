"""These cases are particular to DeepSeek Harness."""

from tests.live.model import Join, Raw, Spawn, marker
from tests.live.scripts import Ticking, on, steps
from tests.support.home import until


@on("Dsh")
def test_a_hold_keeps_a_headless_run_alive(agent, home):
    agent.model.scripts = {"root": steps(1)}
    home.tower("attach", "--yes")
    home.tower("pause", "all")
    process = agent.launch()
    (thread,) = until(lambda: [thread for thread in home.ls()["threads"] if thread["state"] == "paused"])

    # Nothing else is going on in it, so the clock is another run that is held and let go meanwhile.
    agent.launch("clock")
    until(lambda: len(home.ls()["threads"]) == 2)
    home.tower("pause", thread["id"])
    home.tower("resume", "all")
    until(lambda: "clock" in agent.model.finished)

    assert process.poll() is None
    home.tower("resume", thread["id"])
    assert (process.wait(60), "root" in agent.model.finished) == (0, True)


@on("Dsh")
def test_a_workflow_finishes_under_serialize_with_its_own_labels(agent, home):
    names = ["one", "two", "three"]
    calls = ", ".join(f"() => agent('{marker(name)}', {{label: 'part {name}'}})" for name in names)
    workflow = Raw(
        "workflow", {"script": f"return await parallel([{calls}])", "meta": {"name": "w", "description": "w"}}
    )
    agent.model.scripts = {"root": lambda: iter([[workflow]])} | dict.fromkeys(names, steps(2))
    home.tower("attach", "--yes")
    home.tower("serialize", "all")

    assert agent.launch().wait(60) == 0

    order = [request.agent for request in agent.model.requests(*names)]
    assert sorted(order[::3]) == sorted(names)
    assert order[::3] == order[1::3] == order[2::3]
    assert {thread["label"] for thread in home.ls()["threads"] if thread["parent"]} == {
        f"part {name}" for name in names
    }


@on("Dsh")
def test_an_attach_reaches_a_run_that_reloads_its_plugins(agent, home):
    ticking = Ticking(agent.model)

    def root():
        yield [Spawn("child"), Spawn("sibling")]
        yield Join(["child", "sibling"])

    agent.model.scripts = {"root": root, "child": ticking, "sibling": ticking}
    agent.configure("- {id: hmr, disabled: false}\n")
    agent.launch()
    ticking.outlast("child", 2)

    home.tower("attach", "--yes")
    until(lambda: home.thread(agent.id("child")).get("controllable"), "the plugin to load")
    home.tower("kill", agent.id("child"), "--yes")

    before = len(agent.model.requests("child"))
    ticking.outlast("sibling", 8)
    assert len(agent.model.requests("child")) == before
