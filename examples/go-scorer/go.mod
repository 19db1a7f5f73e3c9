module adcore-scorer

go 1.22
