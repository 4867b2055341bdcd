import pytest

from tower.runtimes.common import shell


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("echo x > a", "replace a"),
        ("echo x >> 'a b' 2>&1", "edit a b"),
        ("make 2>err >/dev/null", "replace err"),
        ("echo 'a > b' | grep '>' # > c", ""),
        ("cat > a <<EOF\nb > c\nrm d\nEOF", "replace a"),
        ("cat <<'EOF' > a\ntext\nEOF\nrm b", "replace a, replace b"),
        ("echo x | sudo tee -a a b", "edit a, edit b"),
        ("sed -i 's/a>b/c/' a", "edit a"),
        ("sed -i '' -e s/a/b/ a b", "edit a, edit b"),
        ("sed -n 1,5p a", "read a"),
        ("head -n 5 a", "read a"),
        ("mv a b", "replace a, replace b"),
        ("git mv a b", "replace a, replace b"),
        ("cp -r a b out/", "read a, replace out/a, read b, replace out/b"),
        ("cp -t out a", "read a, replace out/a"),
        ("rm -rf -- -a", "replace -a"),
        ("cd src && echo > a; (cd ..; rm b); rm c", "replace src/a, replace b, replace src/c"),
        ('cd "$DIR"; echo > a', ""),
        ('echo > $OUT; rm *.pyc "$x"; echo > ~/a; mv a "$b"', "replace a"),
        ("bash -c 'echo > a'", "replace a"),
        ("[[ a > b ]]; echo $((1 > 2))", ""),
        ("f() { rm a; }", ""),
        ("echo 'unclosed > a", ""),
    ],
)
def test_what_a_command_shows(command, expected):
    found = (f"{access.kind} {access.path.removeprefix('/p/')}" for access in shell.accesses(command, "/p"))
    assert ", ".join(found) == expected


def test_a_failed_command_still_made_its_redirection():
    events = shell.file_events("t", 0, "cp missing a > log", "/p", succeeded=False)
    assert [event.path for event in events if getattr(event, "inferred", False)] == ["/p/log"]
