"""A project of plain commands, which start much faster than pytest, for tests that need many runs or checkouts."""

# Each command notes that it ran. It then fails, or waits, if the file `flag` asks for that, and fails on
# a machine with the variable SICK. The script holds the path of the first checkout, so that its clones
# use the same files.
SCRIPT = """
echo "$1" >> "ROOT/values"
if grep -qs "fail $1" "ROOT/flag"; then exit 1; fi
test -z "$SICK" || exit 1
while grep -qs "wait $1" "ROOT/flag"; do sleep 0.05; done
sleep "$(( ${2:-0} * ${DRAG:-1} ))e-2"
test -z "$DATA" || test -f "$DATA"
"""


def commands(project, centiseconds, stage=(), **keys):
    """Commits a project with a command of each name, which sleeps for the given time."""
    project.write("step.sh", SCRIPT.replace("ROOT", str(project.root)))
    steps = {name: ["sh", "step.sh", name, str(time)] for name, time in centiseconds.items()}
    project.configure(suites={"e2e": {"runner": "command", "commands": steps}}, stage=stage, **keys)
    project.commit()


def ran(project):
    """The commands that have run since the last call."""
    if not project.exists("values"):
        return []
    names = project.read("values").split()
    project.remove("values")
    return sorted(names)


def clone(project):
    checkout = project.new_folder() / "checkout"
    project.git("clone", "-q", ".", str(checkout))
    return checkout


def elsewhere(project):
    """Options for `Project.call` that run a command in a fresh checkout."""
    checkout = clone(project)
    return {"cwd": checkout, "env": project.env | {"SCRATCH": str(checkout)}}
