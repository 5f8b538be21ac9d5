module github.com/pi-dsh/pi-dsh

go 1.26.8
