// The sections "Failures" and "Warnings": faults, and failed tests with their attempts and output.

const CAUSES_AT_ONCE = 30;
const MEMBERS_AT_ONCE = 10;

// Returns the offset of the line to which a block of output scrolls, or -1 for its end.
// A traceback ends with its cause, but the stack of a hang or a crash begins with it.
function offsetOfCause(text, place) {
  if (!text.includes("(most recent call first)")) return -1;
  const frame = place ? text.lastIndexOf(`${place.at.file.split("/").pop()}", line ${place.at.line} in `) : -1;
  const crash = text.indexOf("Fatal Python error");
  const found = [frame, crash, text.lastIndexOf("(most recent call first)")].find((offset) => offset >= 0);
  return text.lastIndexOf("\n", found) + 1;
}

function outputBlock(text, place) {
  const offset = offsetOfCause(text, place);
  const start = offset < 0 ? text.length : offset;
  const end = (text + "\n").indexOf("\n", start);
  const cause = html("mark", {}, text.slice(start, end));
  const block = html("pre", { tabindex: 0 }, text.slice(0, start), cause, text.slice(end));
  requestAnimationFrame(() => {
    // The lines just above are the library's frames, and the heading of the thread.
    block.scrollTop = offset < 0 ? block.scrollHeight : cause.offsetTop - block.clientHeight / 3;
  });
  return block;
}

// Draws excerpts of tests' output and of servers' logs. `quotes` point into the stage's `quotes`.
function logExcerpts(stage, { quotes, place }) {
  return quotes.map((index) => {
    const { server, file, text } = stage.quotes[index];
    const title = server === null ? "Output" : `Log of server ${server} meanwhile`;
    const link = fileLink(stage, file);
    if (text === null) return html("p", { class: "soft" }, title, " did not fit this page: see ", link);
    return [html("p", { class: "soft" }, title, " · ", link), outputBlock(text, server === null && place)];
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

// What one execution of the test is called. Only a retry is an attempt, which suggests a failure before it.
function nounForRuns({ stage, index }) {
  if (stage.sampled.includes(index)) return "Sample";
  return stage.is_repeated ? "Repeat" : "Attempt";
}

function attemptList(key, test, attempts) {
  const lastRedIndex = attempts.findLastIndex((attempt) => isRed(attempt.ending));
  return pagedList(key, attempts, 20, (attempt, index) => {
    // A benchmark is judged on all its samples, so the last one is not what has failed.
    const isSample = nounForRuns(test) === "Sample" && !attempt.place && isJudged(test);
    const summary = [
      muted(`${nounForRuns(test)} ${index + 1}`),
      !isSample && badge(attempt.ending),
      muted(joinWithDots(attempt.part, formatDuration(attempt.duration_s))),
      !isSample && attempt.reason,
    ];
    const options = { open: index === lastRedIndex && !isSample };
    return collapsible(`${key} ${index}`, summary, () => logExcerpts(test.stage, attempt), options);
  });
}

const isJudged = (test) => test.stage.benchmarks.some((benchmark) => benchmark.test === test.id);

// The cases in the JUnit files that a command wrote.
function caseTable(key, test) {
  function caseCells({ name, outcome, duration_s, reason, output }) {
    const title = output ? collapsible(`${key} ${name}`, code(name), () => outputBlock(output)) : code(name);
    return [badge(outcome), [title, reason && html("p", { class: "soft" }, reason)], formatDuration(duration_s)];
  }
  const cases = test.stage.cases[test.index];
  return cases && pagedTable(key, ["Outcome", "Case", "Time"], cases, 20, caseCells);
}

const diagnosesByTest = new Map(page.triage?.tests.map((found) => [`${found.stage} ${found.id}`, found]));
const diagnosisOf = (test) => diagnosesByTest.get(`${test.stage.name} ${test.id}`);

const COLOUR_BY_LABEL = { new: "red", needs_earlier_tests: "amber", flaky: "amber" };

function labelBadge(label, text = withSpaces(label)) {
  return html("span", { class: `label ${COLOUR_BY_LABEL[label] ?? "soft"}` }, text);
}

// A badge for each label that triage has given to these diagnoses, with its count if there are several.
function labelBadges(diagnoses) {
  const byLabel = Map.groupBy(diagnoses.filter(Boolean), (diagnosis) => diagnosis.label);
  const textOf = (label, count) => (diagnoses.length > 1 ? `${count} ${withSpaces(label)}` : withSpaces(label));
  return [...byLabel].map(([label, alike]) => labelBadge(label, textOf(label, alike.length)));
}

// `key` tells this view of the test from that in another section.
function testDetails(key, test) {
  const { stage } = test;
  const attempts = stage.attempts[test.index] ?? [];
  const part = test.part ?? attempts.at(-1)?.part;
  const diagnosis = diagnosisOf(test);
  const standIn = diagnosis?.like && ` (${diagnosis.like} was run in its place)`;
  return [
    diagnosis && html("p", {}, labelBadge(diagnosis.label), " ", diagnosis.evidence, standIn && muted(standIn)),
    reproCommand(stage, part),
    traceLinks(test),
    artifactLinks(test),
    caseTable(`${key} cases`, test),
    attempts.length === 1 ? logExcerpts(stage, attempts[0]) : attemptList(`${key} attempts`, test, attempts),
  ];
}

// Opening a test puts it into the address, so that the address can be copied and sent.
function testCollapsible(key, test, summary, buildBody, open = false) {
  function onToggle(isOpen) {
    if (isOpen) {
      choose(choicesFor(test));
    } else if (isChosen(test)) {
      choose({ test: "", in: "" });
    }
  }
  const link = html("a", { href: addressOf(test), class: "anchor", "aria-label": "Address of this test" }, "#");
  const details = collapsible(key, [...summary, link], buildBody, { open, onToggle });
  details.classList.toggle("chosen-test", isChosen(test));
  return details;
}

const testsOfGroup = (group) => group.members.map(([stage, test]) => testAt(page.stages[stage], test));

// A group holds the tests that failed with the same cause.
function groupCard(group, groupIndex) {
  const tests = testsOfGroup(group);
  const groupReason = tests[0].reason;

  function drawMember(test, memberIndex) {
    const runs = test.attemptCount > 1 && countOf(test.attemptCount, nounForRuns(test).toLowerCase());
    const summary = [code(test.id), muted(joinWithDots(stageLabel(test.stage), test.part, runs))];
    const key = `failure ${test.key}`;
    const buildBody = () => [test.reason !== groupReason && html("p", {}, test.reason), testDetails(key, test)];
    const isFirstOnPage = groupIndex === 0 && memberIndex === 0;
    return testCollapsible(key, test, summary, buildBody, isFirstOnPage && isRed(group.outcome));
  }

  const facts = joinWithDots(group.place, tests.length > 1 && countOf(tests.length, "test"));
  const summary = [badge(group.outcome), ...labelBadges(tests.map(diagnosisOf)), html("span", {}, groupReason), muted(facts)];
  const key = `cause ${groupIndex}`;
  return card(collapsible(key, summary, () => pagedList(key, tests, MEMBERS_AT_ONCE, drawMember), { open: groupIndex < 10 }));
}

// Makes the test that the address names visible among the failures. Returns whether it is one.
function revealChosenFailure() {
  for (const [groupIndex, group] of page.groups.entries()) {
    const tests = testsOfGroup(group);
    const memberIndex = tests.findIndex(isChosen);
    if (memberIndex < 0) continue;
    view.layout["shown causes"] = Math.max(CAUSES_AT_ONCE, groupIndex + 1);
    view.layout[`cause ${groupIndex}`] = true;
    view.layout[`shown cause ${groupIndex}`] = Math.max(MEMBERS_AT_ONCE, memberIndex + 1);
    view.layout[`failure ${tests[memberIndex].key}`] = true;
    return true;
  }
  return false;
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
    logExcerpts(stage, fault),
    !isWarning(fault) && reproCommand(stage, part),
  ];
  return card(collapsible(`fault ${severity} ${index}`, summary, buildBody, { open: !isWarning(fault) && index < 3 }));
}

function allFaults() {
  return page.stages.flatMap((stage) => stage.faults.map((fault) => ({ ...fault, stage })));
}

function failuresSection() {
  const redFaults = allFaults().filter((fault) => !isWarning(fault));
  if (redFaults.length === 0 && page.groups.length === 0) return null;
  return [pagedList("faults", redFaults, 10, faultCard), pagedList("causes", page.groups, CAUSES_AT_ONCE, groupCard)];
}

function warningsSection() {
  const warnings = allFaults().filter(isWarning);
  if (warnings.length === 0) return null;
  return pagedList("warnings", warnings, 10, faultCard);
}
