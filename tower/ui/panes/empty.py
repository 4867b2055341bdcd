"""These lines take the place of the tree when there is no thread to show."""

from rich.text import Text

from tower import keymap
from tower.core.text import count, line
from tower.core.view.types import Overview
from tower.ui.cells import hints
from tower.ui.keys import ActiveKeys
from tower.ui.theme.styles import fg


def lines(overview: Overview, keys: ActiveKeys, width: int) -> list[Text]:
    offers = [(keys.key(keymap.DEMO), "try tower on a simulated swarm")]
    if overview.older:
        offers.append((keys.key(keymap.OLDER), f"show {count(overview.older, 'older swarm')}"))
    if not all(runtime.attached for runtime in overview.hooks):
        offers.append((keys.key(keymap.ATTACH), "attach, so that tower can control agents as well as watch them"))
    return [
        Text(),
        Text("  No agent is running, and none has ended lately.", "bold"),
        Text(),
        Text("  Tower looked here, and shows a swarm as soon as one starts:"),
        *(Text(f"    {line(folder)}", fg("faint")) for folder in overview.folders),
        Text(),
        *(Text(" ") + hints([(key, label)], width) for key, label in offers if key),
    ]
