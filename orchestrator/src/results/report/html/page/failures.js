function quotes(stage, places) {
  return places.map((place) => {
    const { server, file, text } = stage.quotes[place];
    const title = server === null ? "Output" : `Log of server ${server} meanwhile`;
    // The cause is usually last, but Python's dump of a crash begins with it.
    const [before, ...dump] = (text ?? "").split(/(?=^Fatal Python error)/m);
    const cause = el("span", {}, dump);
    const block = text !== null && el("pre", { tabindex: 0 }, before, cause);
    if (block) requestAnimationFrame(() => (block.scrollTop = cause.offsetTop - block.offsetTop));
    return [el("p", { class: "soft" }, title, block ? " · " : " did not fit this page: see ", link(stage, file)), block];
  });
}

function repro(stage, part) {
  if (!stage.repro[part]) return null;
  const line = code(stage.repro[part]);
  const copy = () => {
    getSelection().selectAllChildren(line);
    navigator.clipboard?.writeText(line.textContent);
  };
  return row(soft("To repeat"), line, el("button", { click: copy }, "Copy"));
}

function traces({ stage, id }) {
  const own = stage.profiles.filter((profile) => profile.test === id);
  return own.map(({ part, server, files }) =>
    row(soft(`Traces of server ${server}`), files.map((file) => link(stage, `${part}/${file}`, file.split("/").pop()))),
  );
}

function story(test) {
  const attempts = test.stage.attempts[test.place] ?? [];
  const deciding = attempts.findLastIndex((attempt) => tone(attempt.ending) === "red");
  const attempt = ({ ending, part, duration_s, reason, quotes: places }, place) =>
    fold(
      [soft(`Attempt ${place + 1}`), badge(ending), soft(dotted(part, time(duration_s))), reason],
      () => quotes(test.stage, places),
      place === deciding,
    );
  return [
    repro(test.stage, test.part ?? attempts.at(-1)?.part),
    traces(test),
    attempts.length === 1 ? quotes(test.stage, attempts[0].quotes) : list(attempts, 20, attempt),
  ];
}

function group({ outcome, members }, place) {
  const tests = members.map(([stage, test]) => testAt(page.stages[stage], test));
  const member = (test, index) => {
    const where = dotted(stageName(test.stage), test.part, test.starts > 1 && counted(test.starts, "attempt"));
    const body = () => [test.reason !== tests[0].reason && el("p", {}, test.reason), story(test)];
    return fold([code(test.id), soft(where)], body, index === 0 && place === 0 && tone(outcome) === "red");
  };
  const summary = [badge(outcome), el("span", {}, tests[0].reason), tests.length > 1 && soft(counted(tests.length, "test"))];
  return card(fold(summary, () => list(tests, 10, member), place < 10));
}

function fault([stage, { code: name, severity, part, message, quotes: places }], place) {
  const [first, ...rest] = message.split("\n");
  const kind = badge(severity === "machine" ? "machine_fault" : severity);
  const summary = [kind, el("span", {}, first), soft(dotted(name, stageName(stage), part))];
  const isRed = severity !== "warning";
  const body = () => [
    rest.some(Boolean) && el("pre", { tabindex: 0 }, rest.join("\n")),
    quotes(stage, places),
    isRed && repro(stage, part),
  ];
  return card(fold(summary, body, isRed && place < 3));
}

const faults = page.stages.flatMap((stage) => stage.faults.map((one) => [stage, one]));

function failures() {
  const red = faults.filter(([, { severity }]) => severity !== "warning");
  return red.length + page.groups.length > 0 && [list(red, 10, fault), list(page.groups, 30, group)];
}

function warnings() {
  const mild = faults.filter(([, { severity }]) => severity === "warning");
  return mild.length > 0 && list(mild, 10, fault);
}
