# Deletes the results of the runs that are to train again: after an edit, or with retry or rerun.
rule forget:
    output:
        touch(start.sign_of_forgetting),
    log:
        f"{ROOT}/logs/forget.log",
    run:
        with logged(log[0]):
            start.outdated.forget()
