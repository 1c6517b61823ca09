# What to ask for. The rules of studies.smk are targets too.


localrules:
    all,
    table1,
    figure1,
    data,
    clean,


rule table1:
    input:
        of_experiments("tables"),


rule figure1:
    input:
        of_experiments("masks"),


# Download or check the data, make its splits and show its class counts.
rule data:
    input:
        planned(list),


# Remove the intermediates that neither `run` nor a result in the folder depends on.
rule clean:
    input:
        remove_unused,
