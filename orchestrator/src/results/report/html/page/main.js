// Assembles the page: the header, the overview of stages, and the sections from the other scripts.

function outcomeTotals(stages) {
  const countByOutcome = new Map();
  for (const stage of stages) {
    for (const [outcome, count] of Object.entries(stage.totals)) {
      countByOutcome.set(outcome, (countByOutcome.get(outcome) ?? 0) + count);
    }
  }
  return [...countByOutcome].map(([outcome, count]) => badge(outcome, `${formatCount(count)} ${withSpaces(outcome)}`));
}

// A bystander is a stage that was stopped because another stage failed.
const statusOf = (stage) => (stage.is_bystander ? "stopped" : stage.verdict);
const hasFailed = (stage) => isRed(statusOf(stage));
const stageLink = (stage) => fileLink(stage, "report.html", stage.name);

function stagesSection() {
  if (!page.is_pipeline) return null;
  const rank = (stage) => (hasFailed(stage) ? 0 : stage.is_bystander ? 1 : 2);
  const failedFirst = page.stages.toSorted((a, b) => rank(a) - rank(b));
  const cellsOf = (stage) => [stageLink(stage), badge(statusOf(stage)), row(outcomeTotals([stage]))];
  return card(pagedTable("stages", ["Stage", "Verdict", "Tests"], failedFirst, 20, cellsOf));
}

function failedStages() {
  const MAX_NAMED = 8;
  const failed = page.is_pipeline ? page.stages.filter(hasFailed) : [];
  if (failed.length === 0) return null;
  const stoppedCount = page.stages.filter((stage) => stage.is_bystander).length;
  return row(
    html("b", {}, `${countOf(failed.length, "stage")} failed:`),
    failed.slice(0, MAX_NAMED).map(stageLink),
    failed.length > MAX_NAMED && muted(`and ${failed.length - MAX_NAMED} more`),
    stoppedCount > 0 && muted(`${stoppedCount} stopped by fail-fast`),
  );
}

function causeCount() {
  const groups = page.groups.filter((group) => isRed(group.outcome) && group.outcome !== "not_run");
  const faults = allFaults().filter((fault) => !isWarning(fault));
  const testCount = groups.reduce((sum, group) => sum + group.members.length, 0);
  const text = joinWithDots(
    groups.length > 0 && `${countOf(groups.length, "cause")} in ${countOf(testCount, "failed test")}`,
    faults.length > 0 && countOf(faults.length, "fault"),
  );
  const base = page.triage && muted(`against ${page.triage.base.slice(0, 10)}`);
  return text && row(html("b", {}, text), labelBadges(page.triage?.tests ?? []), base);
}

function drawHeader() {
  document.title = `${page.title}: ${withSpaces(page.verdict)}`;
  const commit = page.commit && muted(`commit ${page.commit.slice(0, 10)}`);
  const isStageOfPipeline = !page.is_pipeline && page.stages[0].is_in_pipeline;
  fill(document.querySelector("header"), {}, [
    isStageOfPipeline && html("p", {}, html("a", { href: "../report.html" }, "← Pipeline")),
    html("h1", {}, page.title, " ", badge(page.is_pipeline ? page.verdict : statusOf(page.stages[0]))),
    row(outcomeTotals(page.stages), commit),
    failedStages(),
    causeCount(),
    pagedList("notes", page.notes, 4, (note) => html("p", { class: "soft" }, note)),
  ]);
}

// The sections in their order on the page. A `build` function returns null if its section has nothing to show.
const SECTIONS = [
  { id: "failures", title: "Failures", build: failuresSection },
  { id: "stages", title: "Stages", build: stagesSection },
  { id: "timeline", title: "Timeline", build: timelineSection },
  { id: "benchmarks", title: "Benchmarks", build: benchmarksSection },
  { id: "warnings", title: "Warnings", build: warningsSection },
  { id: "waivers", title: "Waivers", build: waiversSection },
  { id: "files", title: "Files", build: filesSection },
  { id: "tests", title: "Tests", build: testsSection },
];

function drawSections() {
  for (const { id, title, build } of SECTIONS) {
    const body = build();
    if (!body) continue;
    const section = html("section", { id }, html("h2", {}, title), body);
    function goToSection(event) {
      // Following the link would replace the choices in the address.
      event.preventDefault();
      history.pushState(history.state, "", view.choices.size > 0 ? location.hash : `#${id}`);
      section.scrollIntoView();
    }
    document.querySelector("nav").append(html("a", { href: `#${id}`, click: goToSection }, title));
    document.querySelector("main").append(section);
  }
}

function drawPage() {
  loadView();
  // An entry of the history that has a state was seen before, and the browser restores its position.
  const isNewVisit = !history.state;
  if (isNewVisit && view.choices.has("test") && !revealChosenFailure()) revealChosenRow();
  for (const part of document.querySelectorAll("header, nav, main")) part.replaceChildren();
  drawHeader();
  drawSections();
  if (isNewVisit) {
    const section = view.choices.size > 0 ? "tests" : location.hash.slice(1);
    (document.querySelector(".chosen-test") ?? document.getElementById(section))?.scrollIntoView();
  }
  saveView();
}

function focusSearchOnSlash(event) {
  const searchBox = document.getElementById("search");
  if (event.key !== "/" || !searchBox || event.target === searchBox) return;
  event.preventDefault();
  searchBox.focus();
}

drawPage();
window.addEventListener("popstate", drawPage);
document.addEventListener("keydown", focusSearchOnSlash);
