# Runs the NUL-ended commands that arrive on descriptor 3 in this one shell.
# PI_DSH_MARK ends a command's output; the exit code follows it.
[string] $__dshMark = $env:PI_DSH_MARK
[string] $__dshHome = $PWD.Path
$env:PI_DSH_MARK = $null
$ProgressPreference = 'SilentlyContinue'
$__dshInput = [IO.StreamReader]::new([IO.FileStream]::new([Microsoft.Win32.SafeHandles.SafeFileHandle]::new(3, $false), 'Read'))
$__dshOutput = [IO.StreamWriter]::new([Console]::OpenStandardOutput())

while ($true) {
    $__dshCommand = [Text.StringBuilder]::new()
    while (($__dshChar = $__dshInput.Read()) -gt 0) { $null = $__dshCommand.Append([char] $__dshChar) }
    if ($__dshChar -lt 0) { exit }
    if (-not (Test-Path -LiteralPath $PWD.Path)) {
        "[$($PWD.Path) no longer exists, so the shell is back in $__dshHome]" | Out-Default
        Set-Location -LiteralPath $__dshHome
    }
    $global:LASTEXITCODE = 0
    $__dshSucceeded = $true
    try {
        # The inner loop takes a stray break or continue.
        do { . ([scriptblock]::Create("$__dshCommand`n`n`$__dshSucceeded = `$?")) | Out-Default } while ($false)
    } catch {
        $__dshSucceeded = $false
        "Error: $($_.Exception.GetBaseException().Message)" | Out-Default
    }
    [int] $__dshCode = if ($__dshSucceeded) { 0 } elseif ($global:LASTEXITCODE) { $global:LASTEXITCODE } else { 1 }
    $__dshOutput.Write("$([char] 24)$([char] 27)]$__dshMark$__dshCode$([char] 7)")
    $__dshOutput.Flush()
}
