// Rows that lead to their frame, and are marked while it is shown.

export function tieRows(rows, rowFrames, cursor) {
  rowFrames.forEach((frames, index) => {
    if (frames == null) return;
    const row = rows[index];
    const ends = [frames].flat();
    row.tabIndex = 0;
    row.addEventListener("click", () => cursor.seek(ends[0]));
    row.addEventListener("keydown", ({ key }) => key === "Enter" && cursor.seek(ends[0]));
    let marked = null;
    cursor.follow(() => {
      const within = Math.min(...ends) <= cursor.frame && cursor.frame <= Math.max(...ends);
      if (within !== marked) row.setAttribute("aria-current", within);
      marked = within;
    });
  });
}
