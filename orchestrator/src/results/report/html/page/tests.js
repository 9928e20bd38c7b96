function tests() {
  const all = page.stages.flatMap((stage) => stage.tests.map((_, place) => testAt(stage, place)));
  if (!all.length) return null;
  const choice = (id, first, field) => {
    const values = [...new Set(all.map(field))].filter(Boolean).sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
    const options = values.map((value) => el("option", { value }, id === "outcome" ? words(value) : value));
    const node = el("select", { id, "aria-label": id }, el("option", { value: "" }, first), options);
    node.hidden = values.length < 2;
    return { node, allows: (test) => !node.value || field(test) === node.value };
  };
  const filters = [
    choice("outcome", "Every outcome", (test) => test.outcome),
    choice("stage", "Every stage", (test) => test.stage.name),
    choice("part", "Every part", (test) => test.part),
  ];
  const search = el("input", { id: "search", type: "search", "aria-label": "Search", placeholder: "Search ids and messages (press /)" });
  const order = el("select", { id: "order", "aria-label": "order" }, el("option", {}, "As planned"), el("option", { value: "slow" }, "Slowest first"));
  const [count, results] = [el("span", { id: "count", class: "soft", role: "status" }), el("div")];
  const cells = (test) => {
    const hasStory = test.place in test.stage.attempts || test.stage.profiles.some((one) => one.test === test.id);
    const name = hasStory ? fold(code(test.id), () => story(test)) : code(test.id);
    const reason = test.reason && el("p", { class: "soft" }, test.reason);
    return [badge(test.outcome), [name, reason], test.stage.name, test.part, test.starts > 0 && time(test.seconds)];
  };
  const show = () => {
    const wanted = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const says = (test) => (word) => (test.text ??= `${test.id} ${test.reason ?? ""}`.toLowerCase()).includes(word);
    const found = all.filter((test) => filters.every(({ allows }) => allows(test)) && wanted.every(says(test)));
    if (order.value === "slow") found.sort((a, b) => b.seconds - a.seconds);
    count.textContent = counted(found.length, "test");
    results.replaceChildren(table(["Outcome", "Test", page.is_pipeline && "Stage", "Part", "Time"], found, 100, cells));
  };
  show();
  const controls = row(search, filters.map(({ node }) => node), order, count);
  return card(fill(controls, { input: show }, []), results);
}

function waivers() {
  const all = page.stages.flatMap((stage) => stage.waivers.map(([place, action, why]) => [testAt(stage, place), action, why]));
  const cells = ([test, action, why]) => [code(test.id), test.stage.name, action, why ?? soft("none given"), badge(test.outcome)];
  return all.length > 0 && card(table(["Test", page.is_pipeline && "Stage", "Waiver", "Reason", "Outcome"], all, 20, cells));
}
