// The table of candidates. Only one page of its rows is ever in the document.
(() => {
  const section = document.getElementById("candidates");
  if (!section) return;
  const PAGE = 15;
  const { columns, rows } = JSON.parse(document.getElementById("rows").textContent);
  const all = rows.map((values) => {
    const row = Object.fromEntries(columns.map((name, place) => [name, values[place]]));
    row.text = [row.metric, row.status, row.loss, row.note].join(" ").toLowerCase();
    return row;
  });
  const [search, status, body, count, previous, next] =
    ["input", "select", "tbody", "output", "#previous", "#next"].map((each) => section.querySelector(each));
  const headers = [...section.querySelectorAll("th")];
  let order = { column: "fitness", sign: -1 };
  let shown = [];
  let first = 0;

  function select() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const has = (row, word) => (/^-[a-z]/.test(word) ? !row.text.includes(word.slice(1)) : row.text.includes(word));
    const { column, sign } = order;
    shown = all.filter((row) => (!status.value || row.status === status.value) && words.every((word) => has(row, word)));
    shown.sort(({ [column]: a }, { [column]: b }) => (a === null) - (b === null) || sign * ((a > b) - (a < b)));
    for (const header of headers) {
      const direction = sign > 0 ? "ascending" : "descending";
      header.setAttribute("aria-sort", header.dataset.column === column ? direction : "none");
    }
    turnTo(0);
  }

  function turnTo(start) {
    first = start;
    const last = Math.min(first + PAGE, shown.length);
    const [from, to, total] = [first + 1, last, shown.length].map((each) => each.toLocaleString("en"));
    body.replaceChildren(...shown.slice(first, last).map(toLine));
    count.textContent = shown.length ? `${from}–${to} of ${total}` : "No candidate matches";
    previous.disabled = first === 0;
    next.disabled = last === shown.length;
  }

  function toLine(row) {
    const line = document.createElement("tr");
    for (const { dataset: { column }, className } of headers) {
      const cell = Object.assign(line.insertCell(), { className });
      cell.textContent = column === "fitness" ? (row.fitness?.toFixed(4) ?? "–") : row[column];
      if (column === "metric" && row.note) {
        cell.append(Object.assign(document.createElement("small"), { textContent: row.note }));
      }
    }
    return line;
  }

  for (const header of headers) {
    header.addEventListener("click", () => {
      const { column } = header.dataset;
      order = { column, sign: column === order.column ? -order.sign : column === "fitness" ? -1 : 1 };
      select();
    });
  }
  search.addEventListener("input", select);
  status.addEventListener("change", select);
  previous.addEventListener("click", () => turnTo(first - PAGE));
  next.addEventListener("click", () => turnTo(first + PAGE));
  select();
})();
