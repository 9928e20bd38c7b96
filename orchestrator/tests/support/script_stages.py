"""Stages that each run one short script, for tests that are about the choice of stages and not about a runner."""

import json


def configure_script_stages(project, stages, **keys):
    """The stage `A` takes tests/test_a.py from the list test-db/a.yml. The script fails if the stage is named `Red`."""
    for name in stages:
        script = f"test_{name.lower()}.py"
        project.write(f"tests/{script}", f"if __name__ == '__main__':\n    assert {name != 'Red'}\n")
        lists = {"version": "0.0.1", name: [{"condition": {}, "tests": [script]}]}
        project.write(f"test-db/{name.lower()}.yml", json.dumps(lists))
    project.configure(
        suite={"runner": "script"},
        stages={name: {"context": name, **settings} for name, settings in stages.items()},
        **keys,
    )


def only_for(*paths):
    return {"paths": list(paths), "only_if_changed": True}
