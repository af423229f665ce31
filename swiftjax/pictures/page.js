// Each step is [move, the word that it attached, the stack, the first unread word, the words put back].
for (const stepper of document.querySelectorAll("[data-steps]")) {
  const steps = JSON.parse(stepper.dataset.steps);
  const section = stepper.closest("section");
  const slider = stepper.querySelector("input");
  const words = ["ROOT", ...[...section.querySelectorAll(".word > :first-child")].map((one) => one.textContent)];
  const builtAt = new Map(steps.map((step, number) => [step[1], number]));

  const fill = (list, texts) =>
    stepper.querySelector(list).replaceChildren(
      ...texts.map((text) => Object.assign(document.createElement("bdi"), { textContent: text })),
    );

  const show = () => {
    const now = Number(slider.value);
    const [move, , stack, front, returned] = steps[now];
    stepper.querySelector("output").textContent = `${now} of ${steps.length - 1} ${move}`;
    fill(".stack", stack.map((word) => words[word] ?? "END"));
    fill(".buffer", [...returned.map((word) => words[word]), ...words.slice(front)]);
    for (const arc of section.querySelectorAll(".arc")) {
      const built = builtAt.get(Number(arc.dataset.word));
      arc.classList.toggle("ahead", built > now);
      arc.classList.toggle("latest", built === now);
    }
  };

  slider.max = steps.length - 1;
  slider.value = 0;
  slider.addEventListener("input", show);
  for (const button of stepper.querySelectorAll("button")) {
    button.addEventListener("click", () => {
      slider.value = Number(slider.value) + Number(button.dataset.by);
      show();
    });
  }
  show();
}
