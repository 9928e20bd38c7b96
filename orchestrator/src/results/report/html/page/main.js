function totals(stages) {
  const sums = new Map();
  for (const [outcome, count] of stages.flatMap((stage) => Object.entries(stage.totals))) {
    sums.set(outcome, (sums.get(outcome) ?? 0) + count);
  }
  return row([...sums].map(([outcome, count]) => badge(outcome, `${count.toLocaleString("en")} ${words(outcome)}`)));
}

function stages() {
  if (!page.is_pipeline) return null;
  const redFirst = page.stages.toSorted((a, b) => (a.verdict === "passed") - (b.verdict === "passed"));
  const cells = (stage) => [link(stage, "report.html", stage.name), badge(stage.is_bystander ? "stopped" : stage.verdict), totals([stage])];
  return card(table(["Stage", "Verdict", "Tests"], redFirst, 20, cells));
}

function files() {
  const ofStage = (stage) => {
    const traces = stage.profiles.flatMap(({ part, files }) => files.map((file) => `${part}/${file}`));
    const names = [...new Set([...traces, "report.json", "junit.xml", ...stage.files])];
    const body = () => list(names, 50, (name) => el("p", {}, link(stage, name)));
    return fold([el("span", {}, stage.name), soft(dotted(counted(names.length, "file"), traces.length && counted(traces.length, "trace")))], body);
  };
  return card(list(page.stages, 20, ofStage));
}

document.title = `${page.title}: ${words(page.verdict)}`;
fill(document.querySelector("header"), {}, [
  el("h1", {}, page.title, " ", badge(page.verdict)),
  fill(totals(page.stages), {}, [page.commit && soft(`commit ${page.commit.slice(0, 10)}`)]),
  list(page.notes, 4, (note) => el("p", { class: "soft" }, note)),
]);
for (const [id, draw] of Object.entries({ failures, stages, timeline, benchmarks, warnings, waivers, files, tests })) {
  const body = draw();
  if (!body) continue;
  const title = id[0].toUpperCase() + id.slice(1);
  document.querySelector("nav").append(el("a", { href: `#${id}` }, title));
  document.querySelector("main").append(el("section", { id }, el("h2", {}, title), body));
}
document.addEventListener("keydown", (event) => {
  const search = document.getElementById("search");
  if (event.key !== "/" || !search || event.target === search) return;
  event.preventDefault();
  search.focus();
});
