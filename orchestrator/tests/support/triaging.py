"""Commits versions of a scratch project's code, and reads the labels that triage gives."""


def commit(project, **modules):
    """Writes each text to tests/NAME.py, commits everything, and returns the commit's hash."""
    for name, text in modules.items():
        project.write(f"tests/{name}.py", text)
    project.commit()
    return project.git("rev-parse", "HEAD")


def diagnoses(project, base, *flags, run=None):
    """Triages a red run, which is made now unless it is given. Returns each row by the end of its test's id."""
    run = run or project.run(code=1)
    (project.root / "trace.jsonl").unlink(missing_ok=True)
    rows = project.json("triage", run.folder, "--base", base, *flags)["tests"]
    return {row["id"].split("::")[-1]: row for row in rows}


def labels(project, base, *flags, **options):
    return {name: row["label"] for name, row in diagnoses(project, base, *flags, **options).items()}
