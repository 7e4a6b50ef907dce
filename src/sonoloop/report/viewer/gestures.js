// Mouse, pen and touch, as drags and pinches in an element's own CSS pixels.

/** `grab(x, y)` returns a function that follows the drag; `pinch(factor, x, y)` zooms. */
export function listen(element, { grab, pinch }) {
  const pointers = new Map();
  let follow = null;
  const place = ({ clientX, clientY }) => {
    const { left, top } = element.getBoundingClientRect();
    return [clientX - left, clientY - top];
  };
  element.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    element.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, place(event));
    follow = pointers.size === 1 ? grab(...place(event)) : null;
  });
  element.addEventListener("pointermove", (event) => {
    const before = pointers.get(event.pointerId);
    if (!before) return;
    const now = place(event);
    pointers.set(event.pointerId, now);
    const other = [...pointers.values()].find((pointer) => pointer !== now);
    if (!other) {
      follow?.(...now);
      return;
    }
    const apart = ([x, y]) => Math.max(Math.hypot(x - other[0], y - other[1]), 1);
    pinch?.(apart(now) / apart(before), ...other);
  });
  for (const end of ["pointerup", "pointercancel"]) {
    element.addEventListener(end, (event) => pointers.delete(event.pointerId));
  }
  if (!pinch) return;
  element.addEventListener("dblclick", (event) => pinch(2, ...place(event)));
  // A plain wheel scrolls the page. A touchpad's pinch arrives as a wheel with Ctrl.
  element.addEventListener("wheel", (event) => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    pinch(Math.exp(-Math.max(Math.min(event.deltaY, 30), -30) / 100), ...place(event));
  });
}

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/** The (x, y) direction of an arrow key, if that was pressed. */
export const arrowOf = (event) => ARROWS[event.key];
