"""`floodwall-lab bench`. A section is a module with a function `run(effort) -> Section`."""
