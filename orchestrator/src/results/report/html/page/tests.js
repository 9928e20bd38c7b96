// The sections that are tables of tests: "Tests", with its search and filters, and "Waivers".

// Returns a drop-down of the values that `valueOf` gives for the tests, and a predicate for the selected value.
function dropDownFilter(tests, { id, labelForAll, valueOf, labelOf = (value) => value }) {
  const values = [...new Set(tests.map(valueOf))].filter(Boolean);
  values.sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
  const options = values.map((value) => html("option", { value }, labelOf(value)));
  const select = html("select", { id, "aria-label": id }, html("option", { value: "" }, labelForAll), options);
  select.hidden = values.length < 2;
  select.value = values.includes(view.choices.get(id)) ? view.choices.get(id) : "";
  return { select, accepts: (test) => !select.value || valueOf(test) === select.value };
}

const caseNames = (test) => (test.stage.cases[test.index] ?? []).map(({ name }) => name).join(" ");

function containsAll(test, searchTerms) {
  if (searchTerms.length === 0) return true;
  // The text is cached, because every keystroke searches all tests.
  test.searchText ??= `${test.id} ${test.reason ?? ""} ${caseNames(test)}`.toLowerCase();
  return searchTerms.every((term) => test.searchText.includes(term));
}

const isWaived = (test) => test.outcome === "waived" || test.outcome === "xfailed";
const allTests = () => page.stages.flatMap((stage) => stage.tests.map((_, index) => testAt(stage, index)));

// Makes the test that the address names visible in the table, by searching for it.
function revealChosenRow() {
  const test = allTests().find(isChosen);
  if (!test) return;
  view.layout[`row ${test.key}`] = true;
  if (!view.choices.has("search")) view.choices.set("search", test.id);
}

function testCells(test) {
  const { attempts, cases } = test.stage;
  const hasFiles = profilesOf(test).length > 0 || artifactsOf(test).length > 0;
  const hasDetails = test.index in attempts || test.index in cases || hasFiles;
  const key = `row ${test.key}`;
  const name = hasDetails ? testCollapsible(key, test, [code(test.id)], () => testDetails(key, test)) : code(test.id);
  const reason = test.reason && html("p", { class: "soft" }, isWaived(test) ? withLinks(test.reason) : test.reason);
  const duration = test.attemptCount > 0 && formatDuration(test.seconds);
  return [badge(test.outcome), [name, reason], test.stage.name, test.part, duration];
}

function testsSection() {
  const tests = allTests();
  if (tests.length === 0) return null;

  const filters = [
    { id: "outcome", labelForAll: "Every outcome", valueOf: (test) => test.outcome, labelOf: withSpaces },
    { id: "stage", labelForAll: "Every stage", valueOf: (test) => test.stage.name },
    { id: "part", labelForAll: "Every part", valueOf: (test) => test.part },
  ].map((settings) => dropDownFilter(tests, settings));
  const searchBox = html("input", {
    id: "search",
    type: "search",
    value: view.choices.get("search") ?? "",
    "aria-label": "Search",
    placeholder: "Search ids and messages (press /)",
  });
  const orderSelect = html(
    "select",
    { id: "order", "aria-label": "order" },
    html("option", { value: "" }, "As planned"),
    html("option", { value: "slow" }, "Slowest first"),
  );
  orderSelect.value = view.choices.get("order") === "slow" ? "slow" : "";
  const matchCount = html("span", { id: "count", class: "soft", role: "status" });
  const results = html("div");

  function showMatches() {
    const searchTerms = searchBox.value.toLowerCase().split(/\s+/).filter(Boolean);
    const passesFilters = (test) => filters.every((filter) => filter.accepts(test));
    const matches = tests.filter((test) => passesFilters(test) && containsAll(test, searchTerms));
    if (orderSelect.value === "slow") matches.sort((a, b) => b.seconds - a.seconds);
    matchCount.textContent = countOf(matches.length, "test");
    const headings = ["Outcome", "Test", page.is_pipeline && "Stage", "Part", "Time"];
    results.replaceChildren(pagedTable("tests", headings, matches, 100, testCells));
  }

  const dropDowns = filters.map((filter) => filter.select);
  const controls = row(searchBox, dropDowns, orderSelect, matchCount);
  controls.addEventListener("input", ({ target }) => {
    delete view.layout["shown tests"];
    choose({ [target.id]: target.value });
    showMatches();
  });
  showMatches();
  return card(controls, results);
}

function waiverCells({ test, action, reason }) {
  return [code(test.id), test.stage.name, action, reason ? withLinks(reason) : muted("none given"), badge(test.outcome)];
}

function waiversSection() {
  const waivers = page.stages.flatMap((stage) =>
    stage.waivers.map(([testIndex, action, reason]) => ({ test: testAt(stage, testIndex), action, reason })),
  );
  if (waivers.length === 0) return null;
  const headings = ["Test", page.is_pipeline && "Stage", "Waiver", "Reason", "Outcome"];
  return card(pagedTable("waivers", headings, waivers, 20, waiverCells));
}
