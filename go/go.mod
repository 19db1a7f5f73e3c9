module adcore

go 1.22
