// Says why the form is shown again.

const { problem, top: home } = JSON.parse(byId("data").textContent);
byId("problem").textContent = problem;
byId("problem").hidden = !problem;
byId("form").action = `${home}sign-in`;
