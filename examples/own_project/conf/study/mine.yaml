task: spirals
cluster: office
algorithm: [ddp, powersgd, often]
