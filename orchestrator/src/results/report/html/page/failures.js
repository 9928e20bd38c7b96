// The sections "Failures" and "Warnings": faults, and failed tests with their attempts and output.

function outputBlock(text) {
  // The block scrolls to the cause. That is usually at the end, but Python's crash dump begins with it.
  const [beforeDump, ...crashDump] = text.split(/(?=^Fatal Python error)/m);
  const cause = html("span", {}, crashDump);
  const block = html("pre", { tabindex: 0 }, beforeDump, cause);
  requestAnimationFrame(() => {
    block.scrollTop = cause.offsetTop - block.offsetTop;
  });
  return block;
}

// Draws excerpts of tests' output and of servers' logs. `indexes` point into the stage's `quotes`.
function logExcerpts(stage, indexes) {
  return indexes.map((index) => {
    const { server, file, text } = stage.quotes[index];
    const title = server === null ? "Output" : `Log of server ${server} meanwhile`;
    const link = fileLink(stage, file);
    if (text === null) return html("p", { class: "soft" }, title, " did not fit this page: see ", link);
    return [html("p", { class: "soft" }, title, " · ", link), outputBlock(text)];
  });
}

function reproCommand(stage, part) {
  if (!stage.repro[part]) return null;
  const command = code(stage.repro[part]);
  function copy() {
    // The command is selected too, because the clipboard is not available to every page.
    getSelection().selectAllChildren(command);
    navigator.clipboard?.writeText(command.textContent);
  }
  return row(muted("To repeat"), command, html("button", { click: copy }, "Copy"));
}

function profilesOf(test) {
  return test.stage.profiles.filter((profile) => profile.test === test.id);
}

function traceLinks(test) {
  return profilesOf(test).map(({ part, server, files }) => {
    const links = files.map((file) => fileLink(test.stage, `${part}/${file}`, file.split("/").pop()));
    return row(muted(`Traces of server ${server}`), links);
  });
}

function attemptList(stage, attempts) {
  const lastRedIndex = attempts.findLastIndex((attempt) => isRed(attempt.ending));
  return pagedList(attempts, 20, (attempt, index) => {
    const summary = [
      muted(`Attempt ${index + 1}`),
      badge(attempt.ending),
      muted(joinWithDots(attempt.part, formatDuration(attempt.duration_s))),
      attempt.reason,
    ];
    return collapsible(summary, () => logExcerpts(stage, attempt.quotes), { open: index === lastRedIndex });
  });
}

function caseCells({ name, outcome, duration_s, reason, output }) {
  const title = output ? collapsible(code(name), () => outputBlock(output)) : code(name);
  return [badge(outcome), [title, reason && html("p", { class: "soft" }, reason)], formatDuration(duration_s)];
}

// The cases in the JUnit files that a command wrote.
function caseTable(test) {
  const cases = test.stage.cases[test.index];
  return cases && pagedTable(["Outcome", "Case", "Time"], cases, 20, caseCells);
}

function testDetails(test) {
  const { stage } = test;
  const attempts = stage.attempts[test.index] ?? [];
  const part = test.part ?? attempts.at(-1)?.part;
  const output = attempts.length === 1 ? logExcerpts(stage, attempts[0].quotes) : attemptList(stage, attempts);
  return [reproCommand(stage, part), traceLinks(test), caseTable(test), output];
}

// A group holds the tests that failed with the same cause.
function groupCard({ outcome, members }, groupIndex) {
  const tests = members.map(([stageIndex, testIndex]) => testAt(page.stages[stageIndex], testIndex));
  const groupReason = tests[0].reason;

  function drawMember(test, memberIndex) {
    const attempts = test.attemptCount > 1 && countOf(test.attemptCount, "attempt");
    const summary = [code(test.id), muted(joinWithDots(stageLabel(test.stage), test.part, attempts))];
    const buildBody = () => [test.reason !== groupReason && html("p", {}, test.reason), testDetails(test)];
    const isFirstOnPage = groupIndex === 0 && memberIndex === 0;
    return collapsible(summary, buildBody, { open: isFirstOnPage && isRed(outcome) });
  }

  const testCount = tests.length > 1 && muted(countOf(tests.length, "test"));
  const summary = [badge(outcome), html("span", {}, groupReason), testCount];
  return card(collapsible(summary, () => pagedList(tests, 10, drawMember), { open: groupIndex < 10 }));
}

const isWarning = (fault) => fault.severity === "warning";

function faultCard(fault, index) {
  const { stage, severity, part } = fault;
  const [firstLine, ...otherLines] = fault.message.split("\n");
  const summary = [
    badge(severity === "machine" ? "machine_fault" : severity),
    html("span", {}, firstLine),
    muted(joinWithDots(fault.code, stageLabel(stage), part)),
  ];
  const buildBody = () => [
    otherLines.some(Boolean) && html("pre", { tabindex: 0 }, otherLines.join("\n")),
    logExcerpts(stage, fault.quotes),
    !isWarning(fault) && reproCommand(stage, part),
  ];
  return card(collapsible(summary, buildBody, { open: !isWarning(fault) && index < 3 }));
}

function allFaults() {
  return page.stages.flatMap((stage) => stage.faults.map((fault) => ({ ...fault, stage })));
}

function failuresSection() {
  const redFaults = allFaults().filter((fault) => !isWarning(fault));
  if (redFaults.length === 0 && page.groups.length === 0) return null;
  return [pagedList(redFaults, 10, faultCard), pagedList(page.groups, 30, groupCard)];
}

function warningsSection() {
  const warnings = allFaults().filter(isWarning);
  if (warnings.length === 0) return null;
  return pagedList(warnings, 10, faultCard);
}
