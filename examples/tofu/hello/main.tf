# terraform_data is built in, so this needs no provider download.
resource "terraform_data" "greeting" {
  input = "hello from a leased runner"
}

output "greeting" {
  value = terraform_data.greeting.output
}
