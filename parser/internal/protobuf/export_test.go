package protobuf

var CompileSource = compileSource
