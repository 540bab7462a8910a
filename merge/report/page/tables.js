// Sortable tables. A column is [title, value, format]: `value` is a key or a function of the entry,
// and without a format it is text.

const FIRST_ROWS = 12;
const MORE_ROWS = 200;

function table(title, entries, columns) {
  if (!entries?.length) return null;
  const cellOf = (entry, [, value, format]) => {
    const own = (typeof value === "function" ? value(entry) : entry[value]) ?? null;
    return { value: own, text: own === null ? "not known" : (format ?? String)(own) };
  };
  const rows = entries.map((entry) => columns.map((column) => cellOf(entry, column)));
  const classOf = (at, text) => (columns[at][2] ? "" : text.length > 30 ? "text long" : "text");
  const body = html("tbody");
  const tally = html("span", { class: "note" });
  const filter = html("input", { type: "search", placeholder: "Filter", "aria-label": "Filter" });
  let limit = FIRST_ROWS;
  const more = button("Show more", () => {
    limit += MORE_ROWS;
    draw();
  });

  function draw() {
    const wanted = filter.value.toLowerCase();
    const found = rows.filter((row) => row.some(({ text }) => text.toLowerCase().includes(wanted)));
    const line = (row) =>
      html("tr", {}, row.map(({ text }, at) => html("td", { class: classOf(at, text) }, text)));
    body.replaceChildren(...found.slice(0, limit).map(line));
    tally.textContent = `${count(body.rows.length)} of ${counted(found.length, "row")}`;
    more.hidden = found.length <= limit;
  }

  // Numbers start with the largest, text with A. What is not known comes last either way.
  function sortBy(at) {
    const before = heads[at].getAttribute("aria-sort");
    const ascending = before ? before === "descending" : !columns[at][2];
    for (const head of heads) head.removeAttribute("aria-sort");
    heads[at].setAttribute("aria-sort", ascending ? "ascending" : "descending");
    rows.sort((first, second) => {
      const [one, other] = [first[at].value, second[at].value];
      if (one === null || other === null) return (one === null) - (other === null);
      return ((one > other) - (one < other)) * (ascending ? 1 : -1);
    });
    draw();
  }

  const heads = columns.map(([name], at) =>
    html("th", { class: classOf(at, ""), scope: "col" }, button(name, () => sortBy(at))),
  );
  filter.addEventListener("input", draw);
  draw();
  return html(
    "div",
    { class: "table", role: "group", "aria-label": title },
    html("h3", {}, title),
    html("table", {}, html("thead", {}, html("tr", {}, heads)), body),
    rows.length > FIRST_ROWS && controls(filter, more, tally),
  );
}

// Undoes Columns in report_html.cc.
const entriesOf = ({ keys, rows }) =>
  rows.map((row) => Object.fromEntries(keys.map((key, at) => [key, row[at]])));
