// The list of changed cases. Only a page of rows is drawn, and a case's body only once it is
// opened, so the size of the run barely matters. Users' text goes in through textContent alone.

const FIRST_ROWS = 10;
const MORE_ROWS = 100;

const byId = (id) => document.getElementById(id);
const copyOf = (id) => byId(id).content.firstElementChild.cloneNode(true);
const spelled = (count) => count.toLocaleString("en-US");

function element(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

function addFields(list, fields) {
  for (const [name, text] of fields) {
    list.append(element("dt", name), element("dd", text));
  }
}

function fieldsOf(side) {
  return [...(side?.recorded ?? []), ...(side?.message ? [["failure", side.message]] : [])];
}

function fillSide(panel, side, unpaired) {
  const fields = fieldsOf(side);
  addFields(panel.querySelector("dl"), fields);
  const gap = unpaired ? "unpaired" : !side ? "absent" : fields.length ? "" : "empty";
  for (const reason of panel.querySelectorAll("[data-when]")) {
    if (reason.dataset.when !== gap) reason.remove();
  }
}

function bodyOf(item) {
  const body = copyOf("case-body");
  for (const name of ["input", "rerun"]) {
    if (item[name]) addFields(body.querySelector(`.${name}`), [[name, item[name]]]);
  }
  fillSide(body.querySelector(".baseline"), item.baseline, item.unpaired);
  fillSide(body.querySelector(".candidate"), item.candidate, false);
  return body;
}

function rowOf(item) {
  const row = copyOf("case-row");
  row.classList.add(item.kind === "fixed" ? "good" : "bad");
  const glimpse = (item.input ?? item.candidate?.message ?? "").slice(0, 200);
  const parts = {
    badge: item.kind,
    key: item.key,
    glimpse: [item.summary, glimpse].filter(Boolean).join(" \u00b7 "),
    category: item.category,
  };
  for (const [name, text] of Object.entries(parts)) {
    row.querySelector(`.${name}`).textContent = text;
  }
  row.addEventListener("toggle", () => row.append(bodyOf(item)), { once: true });
  return row;
}

function searchText(item) {
  const sides = [item.baseline, item.candidate].flatMap(fieldsOf).map(([, text]) => text);
  return [item.key, item.category, item.summary, item.input, ...sides].join("\n").toLowerCase();
}

function addOptions(select, groups, field) {
  const counts = new Map();
  for (const group of groups) {
    counts.set(group[field], (counts.get(group[field]) ?? 0) + group.cases.length);
  }
  for (const [name, count] of counts) {
    select.add(new Option(`${name} (${spelled(count)})`, name));
  }
}

function browse(groups) {
  const [search, category, kind, list, more] =
    ["search", "category", "kind", "case-list", "more"].map(byId);
  const items = groups.flatMap(({ cases, ...group }) => cases.map((c) => Object.assign(c, group)));
  let matching = items;

  function draw(rows) {
    const drawn = list.childElementCount;
    list.append(...matching.slice(drawn, drawn + rows).map(rowOf));
    const shown = list.childElementCount;
    more.hidden = shown === matching.length;
    byId("count").textContent = shown
      ? `Showing ${spelled(shown)} of ${spelled(matching.length)}`
      : "No case matches.";
  }

  function filter() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    matching = items.filter(
      (item) =>
        (!category.value || item.category === category.value) &&
        (!kind.value || item.kind === kind.value) &&
        words.every((word) => (item.searchText ??= searchText(item)).includes(word)),
    );
    list.replaceChildren();
    draw(FIRST_ROWS);
  }

  addOptions(category, groups, "category");
  addOptions(kind, groups, "kind");
  for (const control of [search, category, kind]) control.addEventListener("input", filter);
  more.addEventListener("click", () => {
    const last = list.lastElementChild;
    draw(MORE_ROWS);
    last.nextElementSibling.firstElementChild.focus();
  });
  for (const link of document.querySelectorAll('a[href="#cases"]')) {
    link.addEventListener("click", () => {
      [search.value, category.value, kind.value] = ["", link.textContent, ""];
      filter();
    });
  }
  filter();
  byId("case-browser").hidden = false;
}

if (byId("case-data")) browse(JSON.parse(byId("case-data").textContent));
