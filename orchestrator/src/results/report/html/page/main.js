// Assembles the page: the header, the overviews of stages and files, and the sections from the other scripts.

function outcomeTotals(stages) {
  const countByOutcome = new Map();
  for (const stage of stages) {
    for (const [outcome, count] of Object.entries(stage.totals)) {
      countByOutcome.set(outcome, (countByOutcome.get(outcome) ?? 0) + count);
    }
  }
  return [...countByOutcome].map(([outcome, count]) => badge(outcome, `${formatCount(count)} ${withSpaces(outcome)}`));
}

function stageCells(stage) {
  // A bystander is a stage that was stopped because another stage failed.
  const status = stage.is_bystander ? "stopped" : stage.verdict;
  return [fileLink(stage, "report.html", stage.name), badge(status), row(outcomeTotals([stage]))];
}

function stagesSection() {
  if (!page.is_pipeline) return null;
  const passedLast = page.stages.toSorted((a, b) => (a.verdict === "passed") - (b.verdict === "passed"));
  return card(pagedTable(["Stage", "Verdict", "Tests"], passedLast, 20, stageCells));
}

function stageFiles(stage) {
  const traces = stage.profiles.flatMap(({ part, files }) => files.map((file) => `${part}/${file}`));
  const files = [...new Set([...traces, "report.json", "junit.xml", ...stage.files])];
  const traceCount = traces.length > 0 && countOf(traces.length, "trace");
  const summary = [html("span", {}, stage.name), muted(joinWithDots(countOf(files.length, "file"), traceCount))];
  const drawFile = (file) => html("p", {}, fileLink(stage, file));
  return collapsible(summary, () => pagedList(files, 50, drawFile));
}

function filesSection() {
  return card(pagedList(page.stages, 20, stageFiles));
}

function drawHeader() {
  document.title = `${page.title}: ${withSpaces(page.verdict)}`;
  const commit = page.commit && muted(`commit ${page.commit.slice(0, 10)}`);
  fill(document.querySelector("header"), {}, [
    html("h1", {}, page.title, " ", badge(page.verdict)),
    row(outcomeTotals(page.stages), commit),
    pagedList(page.notes, 4, (note) => html("p", { class: "soft" }, note)),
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
    document.querySelector("nav").append(html("a", { href: `#${id}` }, title));
    document.querySelector("main").append(html("section", { id }, html("h2", {}, title), body));
  }
}

function focusSearchOnSlash(event) {
  const searchBox = document.getElementById("search");
  if (event.key !== "/" || !searchBox || event.target === searchBox) return;
  event.preventDefault();
  searchBox.focus();
}

drawHeader();
drawSections();
document.addEventListener("keydown", focusSearchOnSlash);
