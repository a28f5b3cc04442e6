"""The columns of a study's table. Each question adds one after them."""

DESIGN = ("participant", "scripted", "block", "condition", "mode", "policy", "reasons", "position", "trial")
EPISODE = ("hazards", "hazard_at", "seed", "attempts", "pauses", "result")
MEASURES = {  # on which conditions are compared, with their titles
    "crashed": "Trials with a crash",
    "mean_speed": "Speed (m/s)",
    "return": "Return",
    "person_share": "Time that the person drives",
    "requests": "Requests a trial",
    "unasked_takeovers": "Unasked takeovers a trial",
    "reaction_time": "Reaction time (s)",
}
DETAILS = ("seconds", "answered_requests", "gate_share", "least_time_to_collision", "finished_at", "file")
COLUMNS = (*DESIGN, *EPISODE, *MEASURES, *DETAILS)
