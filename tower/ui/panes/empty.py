"""What stands in for the tree when there is nothing to show."""

from rich.text import Text

from tower.core.text import count, line
from tower.core.view.types import Overview
from tower.ui import keys
from tower.ui.cells import hints
from tower.ui.theme.styles import ink


def lines(overview: Overview, width: int) -> list[Text]:
    offers = [(keys.shown("demo"), "try tower on a simulated swarm")]
    if overview.older:
        offers.append((keys.shown("older"), f"show {count(overview.older, 'older swarm')}"))
    if not all(reach.attached for reach in overview.reaches):
        offers.append((keys.shown("attach"), "attach, so that tower can control agents as well as watch them"))
    return [
        Text(),
        Text("  No agent is running, and none has ended lately.", "bold"),
        Text(),
        Text("  Tower looked here, and shows a swarm as soon as one starts:"),
        *(Text(f"    {line(folder)}", ink("faint")) for folder in overview.folders),
        Text(),
        *(Text(" ") + hints([offer], width) for offer in offers if offer[0]),
    ]
