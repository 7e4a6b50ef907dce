// The live page's budget and policy. They show the server's settings, and never their own.

export class Controls {
  #truth = null;
  #typing = false;
  #sending = 0;

  constructor(form) {
    this.form = form;
    const { kind, amount, policy } = form.elements;
    form.addEventListener("submit", (event) => event.preventDefault());
    kind.onchange = () => this.#send({ [kind.value]: this.#truth.amounts[kind.value] });
    policy.onchange = () => this.#send({ policy: policy.value });
    amount.oninput = () => {
      this.#typing = true;
    };
    amount.onblur = () => {
      this.#typing = false;
    };
    amount.onchange = () => {
      this.#typing = false;
      if (amount.value) this.#send({ [this.#truth.kind]: amount.valueAsNumber });
    };
  }

  /** Shows the settings in force. Without any, the agent has no controls. */
  show(truth) {
    const { kind, amount, policy } = this.form.elements;
    this.#truth = truth;
    this.form.hidden = !truth;
    if (!truth || this.#sending) return;
    const names = [...new Set([...truth.policies, truth.policy])];
    if (names.join() !== [...policy.options].map(({ value }) => value).join()) {
      policy.replaceChildren(...names.map((name) => new Option(name)));
    }
    const limits = {
      budget: { min: "1", max: String(truth.most), step: "1" },
      mean_budget: { min: "1", max: String(truth.most), step: "0.5" },
      target_error: { min: "0.001", max: "0.999", step: "0.001" },
    };
    // Setting a field to the value that it has would still close its menu, or move its caret.
    const set = (field, name, value) =>
      field[name] === value || Object.assign(field, { [name]: value });
    for (const [name, value] of Object.entries(limits[truth.kind])) set(amount, name, value);
    set(kind, "value", truth.kind);
    set(policy, "value", truth.policy);
    if (!this.#typing) set(amount, "value", String(truth.amounts[truth.kind]));
  }

  setEnabled(enabled) {
    for (const field of this.form.elements) field.disabled = !enabled;
  }

  async #send(wish) {
    const { problem } = this.form.elements;
    this.#sending++;
    try {
      const reply = await fetch("/control", {
        method: "POST",
        headers: { "Content-Type": "application/json" },
        body: JSON.stringify(wish),
        signal: AbortSignal.timeout(5000),
      });
      problem.value = await reply.text();
    } catch {
      problem.value = "The server did not answer.";
    } finally {
      this.#sending--;
    }
  }
}
